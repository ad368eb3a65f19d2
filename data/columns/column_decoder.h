#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/columns/column_view.h"
#include "data/record.h"

namespace holdfast {

/// Turns a column's rows into the fields of one key, so that a value means what its cell of a CSV
/// file would. For one thread at a time.
class ColumnDecoder {
 public:
  /// `missing` is `data.missing`. It and `key` must outlive this.
  ColumnDecoder(const Key& key, std::span<const std::string> missing);

  /// Takes the rows that `read` reads from now on.
  void attach(const ColumnView& column);

  /// `field` must be clear, or as the last call left it. Its texts last until the next call. Throws
  /// InputError, whose message follows the column's name.
  void read(std::size_t row, Field& field) {
    switch (shortcut_) {
      case Field::Type::texts:
        if (const std::string_view text = column_.text_at(row); !text.empty()) {
          return put(text, row, field.texts, field);
        }
        return field.clear();
      case Field::Type::integers:
        return put(column_.at<std::int64_t>(row), row, field.integers, field);
      case Field::Type::floats:
        return put(column_.type == ColumnView::Type::float32
                       ? column_.at<float>(row)
                       : static_cast<float>(column_.at<double>(row)),
                   row, field.floats, field);
      default:
        return read_any(row, field);
    }
  }

 private:
  template <class Value>
  void put(Value value, std::size_t row, std::vector<Value>& values, Field& field) const {
    const bool lacks = column_.lacks(row);
    field.type = lacks ? Field::Type::absent : shortcut_;
    values.clear();
    values.push_back(value);
    if (lacks) values.pop_back();
  }

  void read_any(std::size_t row, Field& field);
  void check_nesting(std::size_t row) const;
  /// False if the values can only be given as texts.
  bool read_numbers(std::size_t begin, std::size_t end, Field& field) const;
  /// For a column of numbers or flags.
  double real_at(std::size_t place) const;
  bool is_missing(std::size_t place) const;
  /// The result lies in the column or in `scratch`.
  std::string_view spell(std::size_t place, std::string& scratch) const;

  const Key& key_;
  std::span<const std::string> missing_texts_;
  std::vector<double> missing_numbers_;
  ColumnView column_;
  /// What each row gives, if that is its one value as it is. Otherwise `absent`.
  Field::Type shortcut_ = Field::Type::absent;
  /// For each value of a row.
  std::vector<std::string> scratch_;
};

/// As pandas writes it, but whatever the column's unit and its other values are. Throws InputError,
/// whose message follows the column's name.
std::string spell_time(const ColumnView& column, std::size_t place);

}  // namespace holdfast
