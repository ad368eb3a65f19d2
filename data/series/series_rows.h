#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "data/features/packer.h"
#include "data/series/series_table.h"

namespace holdfast {

/// As `learn`, from the rows of a table that training may see. Each counts once, however many
/// windows it is in. The window learns the table's step, and how its dates are written.
void learn_from_rows(const SeriesTable& table, Job& job);

/// A table's rows as each feature prepares them. A window is a run of them, so windows that overlap
/// take no more memory than the table.
class PreparedRows {
 public:
  /// Throws InputError if they take too much memory.
  PreparedRows(const SeriesTable& table, const Job& job);

  /// Whether all the rows that the window's features read have given values.
  bool is_whole(std::size_t start) const;
  /// Names the row and the key that keep a window from being whole.
  std::string flaw_of(const SeriesTable& table, const Job& job, std::size_t start) const;
  /// Overwrites `entry` with that of a whole window, as data/features/entries.h describes it.
  void write_entry(std::size_t start, Words& entry) const;

  /// Holds the rows that these windows cannot use, and that `on_missing` does not skip, to
  /// `data.max_bad_records`: throws InputError beyond it, and otherwise returns a warning if there
  /// are any. The arguments are those of the constructor.
  std::vector<std::string> check(const SeriesTable& table, const Job& job,
                                 std::span<const std::uint32_t> starts) const;

 private:
  /// One feature's prepared rows.
  struct Track {
    /// The rows of a window that the feature reads.
    std::size_t first = 0;
    std::size_t count = 0;
    Words words;
    /// Where each row's words begin, and at last their number.
    std::vector<std::uint32_t> offsets{0};
    // Rising. These rows have no words.
    std::vector<std::uint32_t> skipped;
    std::vector<std::uint32_t> flawed;

    std::span<const std::uint32_t> within(const std::vector<std::uint32_t>& rows,
                                          std::size_t start) const;
  };

  bool is_skipped(std::size_t start) const;

  std::vector<Track> tracks_;
};

}  // namespace holdfast
