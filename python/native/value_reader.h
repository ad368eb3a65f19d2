#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "data/record.h"
#include "python/native/memory_table.h"

namespace holdfast {

/// Turns one column's values into the fields of one key. For one thread at a time.
class ValueReader {
 public:
  /// `column` and `job` must outlive it. `classes` is the class feature that the key is for, if
  /// any.
  ValueReader(const MemoryColumn& column, Key::Use use, const Job& job, const FeatureSpec* classes);

  /// `field` must be clear, and its texts last until the next call. Throws InputError, whose
  /// message follows the column's name.
  void read(std::size_t row, Field& field);

 private:
  template <class Number>
  Number at(std::size_t place) const {
    return static_cast<const Number*>(column_.values)[place];
  }
  std::string_view text_at(std::size_t place) const;
  /// For a column of numbers or flags.
  double real_at(std::size_t place) const;
  bool is_missing(std::size_t place) const;

  void read_numbers(std::size_t begin, std::size_t end, Field& field) const;
  /// Nothing for a text that is not a number.
  std::optional<float> number_at(std::size_t place) const;
  /// The result lies in the column, in the job or in `scratch`.
  std::string_view spell(std::size_t place, std::string& scratch) const;
  void spell_time(std::size_t place, std::string& text) const;

  const MemoryColumn& column_;
  Key::Use use_;
  const std::vector<std::string>& missing_texts_;
  std::vector<double> missing_numbers_;
  /// The spellings of a class feature's classes, and those of them that stand for numbers or flags.
  std::set<std::string, std::less<>> class_names_;
  std::map<double, std::string> class_by_value_;
  /// For each value of a row.
  std::vector<std::string> scratch_;
};

}  // namespace holdfast
