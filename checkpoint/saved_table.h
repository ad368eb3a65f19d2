#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "core/params/row_run.h"

namespace holdfast {

/// The weights of a table in a checkpoint or an export, which are read where they lie. Its calls
/// block, and throw Error with the name of the file at fault. For one thread at a time.
class SavedTable {
 public:
  virtual ~SavedTable() = default;

  /// An upper bound on the number of rows.
  virtual std::uint64_t most_rows() const = 0;
  /// Calls `take` with all rows in order, a bounded number at a time.
  virtual void scan(const std::function<void(const RowSet&)>& take) = 0;
  /// Fills in the values of `rows.ids`, with zeros for ids that the table lacks. Returns whether it
  /// has each.
  virtual std::vector<bool> fetch(RowSet& rows) = 0;
};

}  // namespace holdfast
