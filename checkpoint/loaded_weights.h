#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "checkpoint/saved_weights.h"
#include "core/params/row_bounds.h"
#include "core/provider/provider.h"

namespace holdfast {

/// Saved weights, ready to evaluate or predict with. The dense ones and small tables are held in
/// memory. The rows of large tables stay in their files, and are fetched for many batches at once.
/// Calls block, and throw as SavedWeights does.
class LoadedWeights final : public WeightReader {
 public:
  /// `held_bytes` is the most memory that whole tables may take.
  LoadedWeights(SavedWeights saved, const ParameterLayout& layout,
                std::uint64_t held_bytes = RowBounds().held);

  std::span<const float> dense() const override { return dense_; }
  std::size_t batches_at_once() const override;
  void look_up(std::span<std::vector<Lookup>> batches) override;

 private:
  struct Table {
    /// Null if `held` has the whole table.
    std::unique_ptr<SavedTable> saved;
    RowSet held;
  };

  std::vector<float> dense_;
  /// Those of the saved weights, if a table has stayed in them.
  std::shared_ptr<const Store> open_files_;
  std::vector<Table> tables_;
};

}  // namespace holdfast
