#pragma once

#include <algorithm>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace holdfast {

/// Whether `text` is one of `words`, which are in lower case, whatever the case of its own letters.
bool is_one_of_words(std::string_view text, std::initializer_list<std::string_view> words);

/// Whether R, pandas, a database or a spreadsheet writes `text` for no value, as NA or \N. Among
/// numbers it can mean nothing else, but among texts it can: NA is Namibia.
bool is_missing_word(std::string_view text);

/// The texts of `data.missing`, and the numbers that they spell. Any thread may use it.
class MissingMarkers {
 public:
  /// `markers` must outlive this. If they are `literal`, only the very same text is a marker.
  explicit MissingMarkers(std::span<const std::string> markers, bool literal = false);

  bool empty() const { return texts_.empty(); }
  /// Outer spaces do not count. For -999 it is also true of -999.0, but not of -0999, which would
  /// be another id.
  bool has_text(std::string_view text) const;
  /// A float is compared with the floats that are nearest to the markers.
  template <class Real>
  bool has_number(Real number) const {
    return std::ranges::any_of(numbers_,
                               [&](double marker) { return static_cast<Real>(marker) == number; });
  }

 private:
  std::span<const std::string> texts_;
  bool is_literal_;
  std::vector<double> numbers_;
  /// The numbers as they are written, less any zeros after their marks.
  std::vector<std::string_view> numerals_;
};

}  // namespace holdfast
