#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "checkpoint/manifest.h"
#include "checkpoint/saved_table.h"
#include "core/storage/model_directory.h"
#include "model/export.h"
#include "model/warm_start/pytorch_weights.h"

namespace holdfast {

/// What `init.from` names: a model directory, one of its checkpoints or exports, or a safetensors
/// file. Its calls block, and throw Error with the name of the file at fault.
class WarmStartSource {
 public:
  /// Reads no weights yet. `graph` is the model that will take them. Throws InputError if there is
  /// no model at `location`.
  WarmStartSource(const std::string& location, const Graph& graph);

  /// The checkpoint or file that was chosen.
  const std::string& origin() const { return origin_; }
  const Store& store() const { return *store_; }
  /// Nothing unless it is a checkpoint.
  const std::optional<Manifest>& manifest() const { return manifest_; }
  /// A job with the features and the model of the weights, unless they are a bare file.
  std::optional<Job> model() const;
  /// What they were trained on, if their model directory is there to say.
  std::optional<Recipe> recipe() const;

  /// By name, as Keras would have them, whoever wrote the file. A table is there as "NAME.rows", of
  /// shape [0, width] if it is in a checkpoint.
  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }
  /// `values` has the size of this tensor, which is of floats.
  void read(const StoredTensor& tensor, std::span<float> values);
  /// The table of this name, which it has.
  std::unique_ptr<SavedTable> open(const TableLayout& table) const;

 private:
  void open_checkpoint(Step step);
  void open_file(const std::string& name, const Graph& graph);

  std::unique_ptr<ModelDirectory> store_;
  std::string origin_;
  std::map<std::string, StoredTensor> tensors_;
  // Either these...
  std::optional<Manifest> manifest_;
  ParameterLayout layout_;
  std::vector<float> weights_;
  // ...or these.
  std::shared_ptr<const ReadableFile> file_;
  /// The name of the model.json that may be beside it.
  std::string description_;
  std::map<std::string, TranslatedTensor> translations_;
};

}  // namespace holdfast
