#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "checkpoint/row_chain.h"
#include "checkpoint/row_file.h"
#include "core/params/row_bounds.h"

namespace holdfast {

/// Writes one layer that stands for several neighbours in a chain, a piece at a time. For one
/// thread at a time. Only `advance` touches the store.
class LayerMerge {
 public:
  /// `store` and `tables` must outlive it. `layers` are oldest first.
  LayerMerge(Store& store, std::span<const TableLayout> tables, std::span<const RowFileSet> layers,
             const RowBounds& bounds);

  /// Writes the next piece, and is false after the last. Blocks. Throws DamagedCheckpoint or Error,
  /// and has then given up.
  bool advance();
  /// Its files have their names from the start, which depend only on what is merged. The rest is
  /// known after the last piece.
  const RowFileSet& result() const { return result_; }

 private:
  bool write_piece();

  Store& store_;
  std::span<const TableLayout> tables_;
  RowBounds bounds_;
  /// Has only the step and the layers.
  Manifest inputs_;
  RowFileSet result_;

  // Of the table that is being merged.
  std::size_t table_ = 0;
  std::optional<RowChain> chain_;
  std::function<bool(RowRun&)> scan_;
  std::optional<RowFileWriter> writer_;
};

}  // namespace holdfast
