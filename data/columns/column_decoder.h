#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "core/base/rows.h"
#include "core/job/data_spec.h"
#include "data/columns/column_view.h"
#include "data/formats/missing.h"
#include "data/formats/number_clues.h"
#include "data/record.h"

namespace holdfast {

/// Turns a column's rows into the fields of one key, so that a value means what its cell of a CSV
/// file would. For one thread at a time.
class ColumnDecoder {
 public:
  /// `key` and `spec` must outlive it. `clues` are for a column of texts that is read as numbers.
  ColumnDecoder(const Key& key, const TableSpec& spec, NumberClues clues);

  /// Takes the `rows` that `read` reads from now on.
  void attach(const ColumnView& column, std::size_t rows);
  /// The next column's dictionary is another, even if it lies in the same place.
  void forget_dictionary() { dictionary_ids_.clear(); }

  /// `field` must be clear, or as the last call left it. Its texts last until the next call. Throws
  /// InputError, whose message follows the column's name.
  void read(std::size_t row, Field& field) {
    // A row like the last leaves most of the field as it is.
    if (shortcut_ == Field::Type::id && ids_[row] != 0) {
      if (field.type != Field::Type::id) field.clear();
      field.type = Field::Type::id;
      field.id = ids_[row];
    } else if (shortcut_ == Field::Type::floats) {
      const bool is_missing = std::isnan(floats_[row]);
      field.type = is_missing ? Field::Type::absent : Field::Type::floats;
      field.floats.clear();
      field.floats.push_back(floats_[row]);
      field.floats.erase(field.floats.end() - (is_missing ? 1 : 0), field.floats.end());
    } else {
      read_any(row, field);
    }
  }

 private:
  void make_ids(std::size_t rows);
  void make_floats(std::size_t rows);
  void read_any(std::size_t row, Field& field);
  void check_nesting(std::size_t row) const;
  /// False if the values can only be given as texts.
  bool read_numbers(std::size_t begin, std::size_t end, Field& field) const;
  /// For any column but of times.
  double number_at(std::size_t place) const;
  /// For a column of numbers or flags.
  double real_at(std::size_t place) const;
  bool is_missing(std::size_t place) const;
  /// The result lies in the column or in `scratch`.
  std::string_view spell(std::size_t place, std::string& scratch) const;

  const Key& key_;
  MissingMarkers markers_;
  const TableSpec& spec_;
  NumberClues clues_;
  ColumnView column_;
  /// `id` or `floats` if the rows' values have been made in one pass; otherwise `absent`.
  Field::Type shortcut_ = Field::Type::absent;
  /// 0 for a row that has no id, or several.
  std::vector<RowId> ids_;
  /// By code; 0 until it is needed.
  std::vector<RowId> dictionary_ids_;
  /// NaN where a value is missing.
  std::vector<float> floats_;
  /// For each value of a row.
  std::vector<std::string> scratch_;
};

/// As pandas writes it, but whatever the column's unit and its other values are. Throws InputError,
/// whose message follows the column's name.
std::string spell_time(const ColumnView& column, std::size_t place);

}  // namespace holdfast
