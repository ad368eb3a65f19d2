#include "cli/parquet_predictions.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <type_traits>
#include <utility>

#include "core/base/encoding.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/value.h"
#include "model/predict/prediction_text.h"

namespace holdfast {
namespace {

using CellType = ColumnView::Type;

template <class Number>
std::optional<Number> number_in(const Cell& cell) {
  Number number = 0;
  const char* const end = cell.value.data() + cell.value.size();
  const auto [stop, error] = std::from_chars(cell.value.data(), end, number);
  const bool is_number = (cell.type == Cell::Type::json ||
                          (cell.type == Cell::Type::real && std::is_floating_point_v<Number>)) &&
                         error == std::errc() && stop == end;
  return is_number ? std::optional(number) : std::nullopt;
}

bool is_null(const Cell& cell) {
  return cell.type == Cell::Type::missing ||
         (cell.type == Cell::Type::real && cell.value == "null");
}

bool fits(const Cell& cell, CellType type) {
  if (is_null(cell) || type == CellType::bytes) return true;
  if (type == CellType::text) return is_valid_utf8(cell.value);
  return type == CellType::int64 ? number_in<std::int64_t>(cell).has_value()
                                 : number_in<double>(cell).has_value();
}

CellType narrowest_type(std::span<const Cell> cells) {
  if (std::ranges::all_of(cells, is_null)) return CellType::text;
  for (const CellType type : {CellType::int64, CellType::float64, CellType::text}) {
    if (std::ranges::all_of(cells, [&](const Cell& cell) { return fits(cell, type); })) return type;
  }
  return CellType::bytes;
}

}  // namespace

ParquetPredictions::ParquetPredictions(std::span<const Answer> answers,
                                       std::function<void(std::span<const std::byte>)> write)
    : answers_(answers) {
  std::vector<std::string> names;
  for (const Answer& answer : answers) {
    for (const std::string& name : column_names(answer)) {
      columns_.push_back({.name = names.emplace_back(name)});
      if (answer.width > 0)
        columns_.back().type = answer.has_doubles ? CellType::float64 : CellType::float32;
    }
  }
  writer_ = make_parquet_writer({.names = std::move(names), .write = std::move(write)});
}

void ParquetPredictions::add(const Batch& batch) {
  constexpr std::size_t kGroupBytes = 32 << 20;
  auto gap = batch.gaps.begin();
  for (std::size_t example = 0; example <= batch.size; ++example) {
    for (; gap != batch.gaps.end() && *gap == example; ++gap) add_row(std::nullopt);
    if (example < batch.size) add_row(example);
  }
  if (bytes_ >= kGroupBytes) write_group();
}

void ParquetPredictions::finish() {
  write_group();
  writer_->finish("");
}

void ParquetPredictions::add_row(std::optional<std::size_t> example) {
  auto column = columns_.begin();
  for (const Answer& answer : answers_) {
    if (answer.width == 0) {
      const Cell& cell = column->cells.emplace_back(example ? answer.cells[*example] : Cell());
      (column++)->is_missing.push_back(is_null(cell) ? 1 : 0);
      bytes_ += sizeof(Cell) + cell.value.size();
    }
    for (std::size_t i = 0; i < answer.width; ++i) {
      const std::size_t place = (example.value_or(0) * answer.width) + i;
      const float number = example ? answer.numbers[place] : NAN;
      if (answer.has_doubles) {
        column->doubles.push_back(example ? answer.doubles[place] : 0);
      } else {
        column->floats.push_back(number);
      }
      (column++)->is_missing.push_back(std::isfinite(number) ? 0 : 1);
      bytes_ += sizeof number;
    }
  }
  ++rows_;
}

void ParquetPredictions::write_group() {
  std::vector<ColumnView> views;
  views.reserve(columns_.size());
  for (Pending& column : columns_) views.push_back(column.view());
  writer_->write(views, 0, std::exchange(rows_, 0));
  for (Pending& column : columns_) column = {.name = column.name, .type = column.type};
  bytes_ = 0;
}

ColumnView ParquetPredictions::Pending::view() {
  if (!type) type = narrowest_type(cells);
  ColumnView view{.type = *type, .values = floats.data(), .is_missing = is_missing.data()};
  if (view.has_texts()) integers.push_back(0);
  for (const Cell& cell : cells) lay_out(cell);
  if (type == CellType::int64) view.values = integers.data();
  if (type == CellType::float64) view.values = doubles.data();
  if (view.has_texts()) {
    view.values = letters.data();
    view.text_begins = integers.data();
    view.text_ends = integers.data() + 1;
  }
  return view;
}

void ParquetPredictions::Pending::lay_out(const Cell& cell) {
  if (!fits(cell, type.value_or(CellType::bytes))) {
    throw InputError(printable(fmt::format(
        "{} holds {}, which is not of the type of its earlier values. A Parquet column has one "
        "type: use --format jsonl or csv",
        in_quotes(name), in_quotes(cell.value))));
  }
  if (type == CellType::int64) {
    integers.push_back(number_in<std::int64_t>(cell).value_or(0));
  } else if (type == CellType::float64) {
    doubles.push_back(number_in<double>(cell).value_or(0));
  } else {
    integers.push_back(std::ssize(letters += cell.value));
  }
}

}  // namespace holdfast
