#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace holdfast {

/// Names a row of a table. Every id is a hash, so ids are spread evenly: an equal share of their
/// range holds an equal share of any table. Lists of ids are kept in rising order everywhere, which
/// makes a shard's part of one a run, and the sum of two a merge.
using RowId = std::uint64_t;

/// The gradient of some rows of one table.
struct RowSums {
  /// Distinct and rising.
  std::vector<RowId> ids;
  /// How often each id occurred in the examples.
  std::vector<std::uint32_t> occurrences;
  /// One row's worth for each id.
  std::vector<float> values;
};

/// What one batch needs of one table. It is filled again and again, so that its memory is reused.
struct Lookup {
  /// The ids and occurrences are the batch's. Training fills in the values.
  RowSums gradient;
  /// For each id in the table's columns, one column after another: its place in `gradient.ids`.
  std::vector<std::uint32_t> places;
  /// One row for each of `gradient.ids`.
  std::vector<float> rows;
  /// Whether the table lacks each of `gradient.ids`. Only saved weights fill it in.
  std::vector<bool> is_unknown;
};

}  // namespace holdfast
