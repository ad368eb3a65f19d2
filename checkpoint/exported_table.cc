#include "checkpoint/exported_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/base/error.h"
#include "core/base/plain_ids.h"
#include "core/storage/scattered.h"

namespace holdfast {
namespace {

constexpr std::uint64_t kBlockIds = 512;
constexpr std::uint64_t kScanBytes = std::uint64_t{8} << 20U;

}  // namespace

ExportedTable::ExportedTable(std::shared_ptr<const ReadableFile> file, std::size_t seek_bytes,
                             const TableLayout& table, TableExtent extent, std::string_view origin)
    : file_(std::move(file)),
      seek_bytes_(seek_bytes),
      width_(table.width),
      has_plain_ids_(table.has_plain_ids),
      extent_(extent) {
  std::vector<RowId> ids;
  RowId last = 0;
  for (std::uint64_t row = 0; row < extent_.rows;) {
    read_ids(row, kScanBytes / sizeof(RowId), ids);
    for (const RowId id : ids) {
      if (std::exchange(last, id) >= id && row > 0) {
        throw InputError(
            fmt::format("{}: tensor \"{}.ids\" is not sorted, at row {}", origin, table.name, row));
      }
      if (row++ % kBlockIds == 0) blocks_.push_back(id);
    }
  }
}

void ExportedTable::read_ids(std::uint64_t first, std::uint64_t most,
                             std::vector<RowId>& ids) const {
  ids.resize(std::min(most, extent_.rows - first));
  file_->read(extent_.ids_offset + (first * sizeof(RowId)), std::as_writable_bytes(std::span(ids)));
  convert(ids);
}

void ExportedTable::convert(std::vector<RowId>& ids) const {
  if (!has_plain_ids_) return;
  for (RowId& id : ids) id = row_id_of(static_cast<std::int64_t>(id));
}

void ExportedTable::read(std::uint64_t first, std::uint64_t most, RowSet& rows) const {
  read_ids(first, most, rows.ids);
  rows.values.resize(rows.ids.size() * width_);
  file_->read(extent_.rows_offset + (first * width_ * sizeof(float)),
              std::as_writable_bytes(std::span(rows.values)));
}

void ExportedTable::scan(const std::function<void(const RowSet&)>& take) {
  RowSet rows;
  for (std::uint64_t first = 0; first < extent_.rows; first += rows.ids.size()) {
    read(first, (kScanBytes / (width_ * sizeof(float))) + 1, rows);
    take(rows);
  }
}

std::vector<bool> ExportedTable::fetch(RowSet& rows) {
  rows.values.assign(rows.ids.size() * width_, 0.0F);
  std::vector<ByteRange> blocks;
  for (const RowId id : rows.ids) {
    const auto after = std::ranges::upper_bound(blocks_, id);
    if (after == blocks_.begin()) continue;
    const std::uint64_t first = static_cast<std::uint64_t>(after - blocks_.begin() - 1) * kBlockIds;
    const ByteRange block{extent_.ids_offset + (first * sizeof(RowId)),
                          std::min(kBlockIds, extent_.rows - first) * sizeof(RowId)};
    if (blocks.empty() || blocks.back().offset != block.offset) blocks.push_back(block);
  }

  const std::size_t row_bytes = width_ * sizeof(float);
  std::vector<ByteRange> found;
  std::vector<std::size_t> places;
  std::vector<RowId> ids;
  std::size_t place = 0;
  read_scattered(*file_, blocks, seek_bytes_, [&](std::size_t index, Bytes bytes) {
    ids.resize(bytes.size() / sizeof(RowId));
    std::memcpy(ids.data(), bytes.data(), bytes.size());
    convert(ids);
    const std::uint64_t first = (blocks[index].offset - extent_.ids_offset) / sizeof(RowId);
    for (; place < rows.ids.size() && rows.ids[place] <= ids.back(); ++place) {
      const auto at = std::ranges::lower_bound(ids, rows.ids[place]);
      if (*at != rows.ids[place]) continue;
      const std::uint64_t row = first + static_cast<std::uint64_t>(at - ids.begin());
      found.push_back({extent_.rows_offset + (row * row_bytes), row_bytes});
      places.push_back(place);
    }
  });
  read_scattered(*file_, found, seek_bytes_, [&](std::size_t index, Bytes bytes) {
    std::memcpy(&rows.values[places[index] * width_], bytes.data(), bytes.size());
  });
  std::vector<bool> is_found(rows.ids.size());
  for (const std::size_t known : places) is_found[known] = true;
  return is_found;
}

}  // namespace holdfast
