#include "data/arrow/array_column.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/visit_array_inline.h>

#include <type_traits>

#include "data/arrow/source_file.h"

namespace holdfast {
namespace {

/// Adds what one place of an array holds.
struct PlaceVisitor {
  std::int64_t place;
  std::span<const int> path;
  int depth;
  ColumnBuilder& builder;

  void add(const arrow::Array& array) {
    if (!array.IsNull(place)) {
      check(arrow::VisitArrayInline(array, this));
    } else if (depth > 0) {
      builder.end_list();
    } else {
      builder.add_missing();
    }
  }

  template <class Array>
  arrow::Status Visit(const Array& array) {  // NOLINT(*-identifier-naming): Arrow's name
    if constexpr (std::is_same_v<Array, arrow::ExtensionArray>) {
      add(*array.storage());
    } else if constexpr (std::is_same_v<Array, arrow::DictionaryArray>) {
      PlaceVisitor{array.GetValueIndex(place), path, depth, builder}.add(*array.dictionary());
    } else if constexpr (std::is_same_v<Array, arrow::StructArray>) {
      PlaceVisitor{place, path.subspan(1), depth, builder}.add(*array.field(path.front()));
    } else if constexpr (requires { array.value_slice(place); }) {
      add_list(*array.values(), array.value_offset(place), array.value_length(place));
    } else if constexpr (requires { array.FormatValue(place); }) {
      builder.add_text(array.FormatValue(place));
    } else if constexpr (requires { builder.add_bytes(array.GetView(place)); }) {
      builder.add_bytes(array.GetView(place));
    } else if constexpr (std::is_same_v<Array, arrow::FloatArray>) {
      builder.add_float(array.Value(place));
    } else if constexpr (std::is_same_v<Array, arrow::DoubleArray>) {
      builder.add_double(array.Value(place));
    } else if constexpr (requires { static_cast<std::int64_t>(array.Value(place)); }) {
      builder.add_integer(static_cast<std::int64_t>(array.Value(place)));
    } else {
      return arrow::Status::NotImplemented("no feature takes its type");
    }
    return arrow::Status::OK();
  }

  void add_list(const arrow::Array& values, std::int64_t begin, std::int64_t length) const {
    for (std::int64_t i = 0; i < length; ++i) {
      PlaceVisitor{begin + i, path, depth - 1, builder}.add(values);
      builder.check_size();
    }
    if (depth == 1 || length == 0) builder.end_list();
  }
};

}  // namespace

bool is_list_type(const arrow::DataType& type) {
  return type.id() != arrow::Type::MAP &&
         dynamic_cast<const arrow::BaseListType*>(&type) != nullptr;
}

void add_row(const arrow::Array& array, std::int64_t row, std::span<const int> path, int depth,
             ColumnBuilder& builder) {
  PlaceVisitor{row, path, depth, builder}.add(array);
  if (depth > 0) builder.end_row();
}

}  // namespace holdfast
