#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

namespace holdfast {

/// The bounds on a process's memory for tables, in bytes.
struct RowBounds {
  /// For all tables on one server. In a job without any, it decides whether a second copy fits.
  std::uint64_t tables = std::numeric_limits<std::uint64_t>::max();
  /// For one run of rows on its way to the disk or to a follower. Making a run delays a step.
  std::size_t run = std::size_t{1} << 20U;
  /// For the rows that updates overwrite while a checkpoint still needs them. Large tables get a
  /// sixteenth of their size instead.
  std::size_t set_aside = std::size_t{64} << 20U;
  /// For one page of a row file.
  std::size_t page = std::size_t{8} << 10U;
  /// For the tables that are loaded whole to evaluate or predict.
  std::uint64_t held = std::uint64_t{64} << 20U;
};

}  // namespace holdfast
