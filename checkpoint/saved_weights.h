#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "checkpoint/manifest.h"
#include "checkpoint/saved_table.h"
#include "core/params/row_bounds.h"
#include "model/id_finder.h"

namespace holdfast {

/// The weights of a checkpoint or an export, to evaluate or predict with. Small tables are held in
/// memory. The rows of large ones stay in their files, and are fetched for many batches at once.
/// An id without a row reads as zeros. Calls block; for one thread at a time.
class SavedWeights {
 public:
  /// `held_bytes` is the most memory that whole tables may take.
  SavedWeights(std::vector<float> dense, std::vector<TableLayout> layouts,
               std::vector<std::unique_ptr<SavedTable>> tables, std::uint64_t held_bytes);

  /// The store must outlive the result. This one throws DamagedCheckpoint, as later calls may.
  static SavedWeights of_checkpoint(const Store& store, const Manifest& manifest,
                                    const ParameterLayout& layout,
                                    std::uint64_t held_bytes = RowBounds().held);
  /// `folder` holds a model.safetensors. Throws InputError, naming the file.
  static SavedWeights of_export(const Store& store, std::string_view folder,
                                const ParameterLayout& layout,
                                std::uint64_t held_bytes = RowBounds().held);

  /// The flat vector, and the frozen tensors after it.
  std::span<const float> dense() const { return dense_; }
  /// How many batches are worth reading before a `prepare`.
  std::size_t batches_at_once() const;
  /// Fetches what these need, in place of what the last ones did.
  void prepare(std::span<const Batch> batches);
  /// For one of the prepared batches. The result lasts until the next call.
  std::span<Lookup> look_up(const Batch& batch);

 private:
  struct Rows {
    /// Null if `held` is all of it.
    std::unique_ptr<SavedTable> rest;
    RowSet held;
  };

  std::vector<float> dense_;
  std::vector<TableLayout> layouts_;
  std::vector<Rows> tables_;
  IdFinder finder_;
  std::vector<Lookup> lookups_;
};

}  // namespace holdfast
