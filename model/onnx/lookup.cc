#include "model/onnx/lookup.h"

#include <bit>
#include <limits>

namespace holdfast {
namespace {

constexpr std::int64_t kTopBit = std::numeric_limits<std::int64_t>::min();

void pour_keys(SavedTable& table, const OnnxTensor::Sink& sink) {
  std::vector<std::int64_t> keys;
  table.scan([&](const RowSet& part) {
    keys.clear();
    for (const RowId id : part.ids) keys.push_back(std::bit_cast<std::int64_t>(id) ^ kTopBit);
    sink(std::as_bytes(std::span(keys)));
  });
  keys = {std::numeric_limits<std::int64_t>::max()};
  sink(std::as_bytes(std::span(keys)));
}

void pour_rows(SavedTable& table, std::size_t width, const OnnxTensor::Sink& sink) {
  table.scan([&](const RowSet& part) { sink(std::as_bytes(std::span(part.values))); });
  const std::vector<float> zeros(width);
  sink(std::as_bytes(std::span(zeros)));
}

}  // namespace

OnnxTable::OnnxTable(OnnxBuilder& builder, const TableLayout& layout, SavedTable& table) {
  table.scan([&](const RowSet& part) { count_ += std::ssize(part.ids); });
  keys_ = builder.constant({.name = layout.name + ".keys",
                            .type = OnnxType::int64,
                            .shape = {count_ + 1},
                            .write_to = std::bind_front(pour_keys, std::ref(table))});
  rows_ = builder.constant({.name = layout.name + ".rows",
                            .shape = {count_ + 1, static_cast<std::int64_t>(layout.width)},
                            .write_to = std::bind_front(pour_rows, std::ref(table), layout.width)});
}

// The last key that is not above the wanted one is among `left` keys from `place` on. That number
// is the same for all ids, so the loop unrolls into the graph.
Symbol OnnxTable::rows_of(const Symbol& ids) const {
  const Symbol wanted = ids.apply("BitwiseXor", {ids.like(kTopBit)});
  Symbol place = wanted.like(0);
  for (std::int64_t left = count_ + 1; left > 1; left -= left / 2) {
    const std::int64_t half = left / 2;
    const Symbol middle = place + static_cast<double>(half);
    place = where(wanted < keys_[middle], place, middle);
  }
  return rows_[where(keys_[place].equals(wanted), place, place.like(static_cast<double>(count_)))];
}

}  // namespace holdfast
