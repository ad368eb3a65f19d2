#include "python/native/table_encoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/value.h"
#include "data/columns/column_decoder.h"

namespace holdfast {

TableEncoder::TableEncoder(const MemoryTable& table, const Job& job)
    : rows_(table.rows()), all_missing_(rows_, 1) {
  const std::vector<Key> keys = feature_keys(job);
  std::vector<std::string> names;
  for (const auto& [name, column] : table.columns()) {
    names.push_back(name);
    const bool is_number = std::ranges::any_of(keys, [&](const Key& key) {
      return key.name == names.back() && key.use == Key::Use::number;
    });
    try {
      views_.push_back(in_one_form(column.view, is_number));
    } catch (const InputError& error) {
      throw InputError(printable(
          fmt::format("{}: column {} {}", table.name(), in_quotes(column.name), error.what())));
    }
  }
  // Training does not look at a passthrough, but would say that the file lacks it.
  for (const Key& key : keys) {
    if (key.use != Key::Use::text || std::ranges::count(names, key.name) > 0) continue;
    names.push_back(key.name);
    views_.push_back({.type = ColumnView::Type::flag, .is_missing = all_missing_.data()});
  }
  const auto append = [this](std::span<const std::byte> bytes) {
    bytes_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
  writer_ = make_parquet_writer({.names = std::move(names), .write = append, .compresses = false});
}

std::string TableEncoder::next(const std::string& note) {
  // Small groups shuffle well, and large ones keep the footer short.
  constexpr std::size_t kGroupBytes = 2 << 20;
  const std::size_t begin = next_row_;
  for (std::size_t bytes = 0; bytes < kGroupBytes && !is_done();) bytes += bytes_of(next_row_++);
  writer_->write(views_, begin, next_row_);
  if (is_done()) writer_->finish(note);
  return std::exchange(bytes_, {});
}

ColumnView TableEncoder::in_one_form(ColumnView view, bool is_number) {
  using Type = ColumnView::Type;
  const std::size_t count = view.list_offsets != nullptr ? view.list_offsets[rows_] : rows_;
  const bool is_real = view.type == Type::float32 || view.type == Type::float64;
  const double first_rounded = view.type == Type::float32 ? 0x1p24 : 0x1p53;
  const auto real_at = [&](std::size_t place) {
    return view.type == Type::float32 ? view.at<float>(place) : view.at<double>(place);
  };

  Copy& copy = copies_.emplace_back();
  bool are_whole = is_real;
  for (std::size_t place = 0; place < count; ++place) {
    const bool lacks = view.lacks(place) || (is_real && std::isnan(real_at(place))) ||
                       (view.has_texts() && view.text_at(place).empty());
    copy.is_missing.push_back(lacks ? 1 : 0);
    are_whole = are_whole && (lacks || (real_at(place) == std::trunc(real_at(place)) &&
                                        std::abs(real_at(place)) < first_rounded));
  }
  view.is_missing = copy.is_missing.data();

  if (are_whole) {
    for (std::size_t place = 0; place < count; ++place)
      copy.integers.push_back(view.lacks(place) ? 0 : std::llround(real_at(place)));
    view.type = Type::int64;
    view.values = copy.integers.data();
  } else if (view.type == Type::time && !is_number) {
    copy.integers.push_back(0);
    for (std::size_t place = 0; place < count; ++place) {
      if (!view.lacks(place)) copy.letters += spell_time(view, place);
      copy.integers.push_back(std::ssize(copy.letters));
    }
    view.type = Type::text;
    view.values = copy.letters.data();
    view.text_begins = copy.integers.data();
    view.text_ends = copy.integers.data() + 1;
  }
  // Python's texts may be the bytes of images.
  if (view.has_texts()) view.type = Type::bytes;
  return view;
}

std::size_t TableEncoder::bytes_of(std::size_t row) const {
  std::size_t bytes = 0;
  for (const ColumnView& view : views_) {
    const std::size_t begin = view.list_offsets != nullptr ? view.list_offsets[row] : row;
    const std::size_t end = view.list_offsets != nullptr ? view.list_offsets[row + 1] : row + 1;
    bytes += (end - begin + 1) * sizeof(float);
    for (std::size_t place = begin; view.has_texts() && place < end; ++place) {
      if (!view.lacks(place)) bytes += view.text_at(place).size();
    }
  }
  return bytes;
}

}  // namespace holdfast
