#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/base/rows.h"
#include "core/params/layout.h"
#include "data/batch.h"

namespace holdfast {

/// Finds the distinct ids of a batch, in time proportional to their number. It keeps its working
/// memory from one call to the next. One thread at a time may use it.
class IdFinder {
 public:
  /// Leaves one lookup for each table, with its ids, occurrences and places, and room for its rows.
  void find(std::span<const TableLayout> tables, const Batch& batch, std::vector<Lookup>& lookups);

 private:
  struct Found {
    RowId id = 0;
    std::uint32_t occurrences = 0;
    /// Its place among the distinct ids, from 1, in the order in which they first occur.
    std::uint32_t arrival = 0;
  };

  /// Returns the distinct ids, which lie in `found_`, and fills `places` with arrivals.
  std::span<const Found> collect(const TableLayout& table, const Batch& batch,
                                 std::vector<std::uint32_t>& places);
  /// Fills `sorted_`.
  void sort(std::span<const Found> distinct);

  std::vector<std::uint32_t> slots_;
  std::vector<Found> found_;
  std::vector<Found> sorted_;
};

}  // namespace holdfast
