#include "core/protocol/packed_arrays.h"

#include <algorithm>
#include <cstdint>
#include <functional>

namespace holdfast {

Payload PackedArrayWriter::seal() {
  if (arrays_.empty()) return {};
  std::size_t bytes = 0;
  for (const auto array : arrays_) bytes += sizeof(std::uint64_t) + array.size();
  const std::shared_ptr<Buffer> buffer = pool_.take(bytes / sizeof(float));
  std::byte* next = std::as_writable_bytes(buffer->values()).data();
  for (const auto array : arrays_) {
    const std::uint64_t size = array.size();
    std::memcpy(next, &size, sizeof size);
    // GCC 12 copies a range of std::byte one by one.
    if (size > 0) std::memcpy(next + sizeof size, array.data(), size);
    next += sizeof size + size;
  }
  arrays_.clear();
  return {.buffer = buffer, .offset = 0, .count = bytes / sizeof(float)};
}

std::optional<std::span<const std::byte>> PackedArrayReader::next() {
  std::uint64_t size = 0;
  if (rest_.size() < sizeof size) return std::nullopt;
  std::memcpy(&size, rest_.data(), sizeof size);
  if (size > rest_.size() - sizeof size) return std::nullopt;
  const std::span<const std::byte> array = rest_.subspan(sizeof size, size);
  rest_ = rest_.subspan(sizeof size + size);
  return array;
}

bool PackedArrayReader::take_ids(std::vector<RowId>& ids, IdRange range) {
  return take(ids) && std::ranges::adjacent_find(ids, std::greater_equal()) == ids.end() &&
         (ids.empty() || (range.contains(ids.front()) && range.contains(ids.back())));
}

Payload pack(const TableSums& sums, IdRange range, PackedArrayWriter& writer) {
  for (const RowSums& table : sums) {
    const std::span<const RowId> ids = range.within(table.ids);
    const auto first = static_cast<std::size_t>(ids.data() - table.ids.data());
    const std::size_t width = ids.empty() ? 0 : table.values.size() / table.ids.size();
    writer.add(ids);
    writer.add(std::span(table.occurrences).subspan(first, ids.size()));
    writer.add(std::span(table.values).subspan(first * width, ids.size() * width));
  }
  return writer.seal();
}

bool unpack(const Payload& payload, std::span<const TableLayout> tables, IdRange range,
            TableSums& sums) {
  PackedArrayReader reader(payload);
  sums.resize(payload.empty() ? 0 : tables.size());
  for (std::size_t index = 0; index < sums.size(); ++index) {
    RowSums& table = sums[index];
    const bool is_whole = reader.take_ids(table.ids, range) && reader.take(table.occurrences) &&
                          reader.take(table.values) &&
                          table.occurrences.size() == table.ids.size() &&
                          table.values.size() == table.ids.size() * tables[index].width &&
                          std::ranges::count(table.occurrences, 0U) == 0;
    if (!is_whole) return false;
  }
  return reader.is_done();
}

}  // namespace holdfast
