#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/manifest.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/saved_table.h"

namespace holdfast {

/// For each value of a vector, its place in a file. Empty if they are in order.
using VectorOrder = std::vector<std::size_t>;

inline std::size_t place_in(const VectorOrder& order, std::size_t index) {
  return order.empty() ? index : order[index];
}

/// A tensor of a file that another framework wrote, and how a model sees it.
struct TranslatedTensor {
  StoredTensor stored;
  /// The tensor with the model's name and shape, and as F32 if it has floats.
  StoredTensor shown;
  /// The tensor is a kernel that is stored as [outputs, inputs, ...], and shown as [..., inputs,
  /// outputs].
  bool has_outputs_first = false;
  /// The order of a kernel's inputs.
  VectorOrder inputs;
  /// The order of a kernel's outputs, or of a vector's values.
  VectorOrder outputs;
};

/// Reads the weights of a checkpoint or a safetensors file, for evaluation, prediction, exports and
/// warm starts alike. The store must outlive it and its tables. Calls block, and throw an Error
/// that names the file: DamagedCheckpoint for a checkpoint, and InputError for a file that is
/// wrong. For one thread at a time.
class SavedWeights {
 public:
  /// `layout` is that of the checkpoint's model. Nothing is read yet.
  static SavedWeights of_checkpoint(const Store& store, Manifest manifest, ParameterLayout layout);
  /// The model.safetensors in `folder`, which must hold exactly the tensors of `layout`.
  static SavedWeights of_export(const Store& store, std::string_view folder,
                                const ParameterLayout& layout);
  /// Any safetensors file.
  static SavedWeights of_file(const Store& store, const std::string& name);

  const Store& store() const { return *store_; }
  /// Where the checkpoint or the file is.
  const std::string& origin() const { return origin_; }
  /// Nothing unless the weights are a checkpoint's.
  const std::optional<Manifest>& manifest() const { return manifest_; }
  /// By name. A table is there as "NAME.rows", of shape [0, width] if it is in a checkpoint.
  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }

  /// Opens all of a checkpoint's files, which a running job may prune. Its tables must then not
  /// outlive `open_files()`.
  void keep_files_open();
  /// Null unless `keep_files_open` was called.
  const std::shared_ptr<const Store>& open_files() const { return open_files_; }

  /// From now on a file shows these tensors, and no others.
  void translate(const std::vector<TranslatedTensor>& tensors);

  /// Reads one of `tensors()`, which must have floats, into `values`, which has its size.
  void read(const StoredTensor& tensor, std::span<float> values);
  /// Reads the flat vector and the frozen tensors. `layout` is the one that the weights were opened
  /// with.
  std::vector<float> read_dense(const ParameterLayout& layout);
  /// The weights must have a table of this name.
  std::unique_ptr<SavedTable> open_table(const TableLayout& table) const;
  std::vector<std::unique_ptr<SavedTable>> open_tables(const ParameterLayout& layout) const;

 private:
  SavedWeights(const Store& store, std::string_view name)
      : store_(&store), origin_(store.locate(name)) {}

  void open_file(const std::string& name);
  std::vector<float> read_checkpoint() const;

  const Store* store_;
  std::string origin_;
  std::map<std::string, StoredTensor> tensors_;

  // For a checkpoint. Only whole shards can be verified, so the first `read` keeps all weights.
  std::optional<Manifest> manifest_;
  ParameterLayout layout_;
  std::vector<float> weights_;
  /// If it is set, `store_` points to it.
  std::shared_ptr<const Store> open_files_;

  // For a safetensors file. The file stays open, since a running job may replace it.
  std::shared_ptr<const ReadableFile> file_;
  std::map<std::string, TranslatedTensor> translations_;
};

}  // namespace holdfast
