#pragma once

#include <cstdint>

#include "checkpoint/saved_table.h"
#include "core/params/layout.h"
#include "model/onnx/builder.h"

namespace holdfast {

/// A table as two constants, its sorted ids and its rows, and a binary search among them. ONNX's
/// own maps are attributes, which cannot be external data and so end at 2 GB.
class OnnxTable {
 public:
  /// Reads the table once to count its rows, and twice more when the model is written. It must
  /// outlive that model. Throws as its `scan` does.
  OnnxTable(OnnxBuilder& builder, const TableLayout& layout, SavedTable& table);

  /// A row for each of the int64 `ids`, along a new last axis: zeros for one that it lacks.
  Symbol rows_of(const Symbol& ids) const;

 private:
  /// The number of saved rows. A row of zeros follows them, under the largest key.
  std::int64_t count_ = 0;
  /// The ids with their top bits flipped, so that they rise as signed numbers too.
  Symbol keys_;
  Symbol rows_;
};

}  // namespace holdfast
