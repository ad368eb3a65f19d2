#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/formats/format.h"
#include "data/formats/number_clues.h"

namespace holdfast {

// Formats with types can still hold numbers as texts, such as "1.234,50". Those follow the rules of
// a CSV file's cells.

/// For a text with no column to go by. Other rows may hold 950, so 12.000 is not taken for 12.
inline constexpr NumberClues kUnseenTexts{NumberClues::unseen};

/// NaN for a word for no value. For float and double. Throws InputError, whose message follows the
/// column's name.
template <class Real>
Real number_in_text(std::string_view text, NumberClues column, const TableSpec& spec);

/// What the texts in a reader's first records show, for each of its `keys`, which are not for
/// numbers.
std::vector<NumberClues> clues_of_texts(RecordReader& reader, std::size_t keys);

/// Reads each column's clues once. Any thread may use it. `file` must outlive it.
class TextClues {
 public:
  /// A file that `has_rows` costs as much to read for one column as for all.
  TextClues(const RecordFile& file, bool has_rows) : file_(file), has_rows_(has_rows) {}

  /// Throws as a RecordReader does.
  NumberClues of(const std::string& column) const;

 private:
  const RecordFile& file_;
  bool has_rows_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, NumberClues> known_;
};

}  // namespace holdfast
