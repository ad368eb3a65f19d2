#include "python/native/table_encoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/value.h"
#include "data/columns/column_decoder.h"

namespace holdfast {

TableEncoder::TableEncoder(const MemoryTable& table, const Job& job)
    : rows_(table.rows()), all_missing_(rows_, 1) {
  std::vector<std::string> names;
  for (const auto& [key, column] : table.columns()) {
    names.push_back(key);
    ColumnView& view = views_.emplace_back(
        column.view.utc_offsets != nullptr ? spelt_out(table, column) : column.view);
    // Python's texts may be the bytes of images.
    if (view.has_texts()) view.type = ColumnView::Type::bytes;
  }
  // Training does not look at a passthrough, but would say that the file lacks it.
  for (const Key& key : feature_keys(job)) {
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

ColumnView TableEncoder::spelt_out(const MemoryTable& table, const MemoryColumn& column) {
  const ColumnView& times = column.view;
  const std::size_t count = times.list_offsets != nullptr ? times.list_offsets[rows_] : rows_;
  Texts& texts = texts_.emplace_back();
  try {
    for (std::size_t place = 0; place < count; ++place) {
      if (!times.lacks(place)) texts.letters += spell_time(times, place);
      texts.edges.push_back(std::ssize(texts.letters));
    }
  } catch (const InputError& error) {
    throw InputError(printable(
        fmt::format("{}: column {} {}", table.name(), in_quotes(column.name), error.what())));
  }
  return {.values = texts.letters.data(),
          .text_begins = texts.edges.data(),
          .text_ends = texts.edges.data() + 1,
          .list_offsets = times.list_offsets};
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
