#include "data/lanes/records.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"

namespace holdfast {
namespace {

constexpr std::size_t kShortRecordBytes = 8;
constexpr std::size_t kSmallFileBytes = 16 << 20;
constexpr std::size_t kHugePageBytes = 2 << 20;
constexpr std::size_t kCacheLineBytes = 64;
/// From here on the processor sees the pattern by itself.
constexpr std::size_t kPrefetchBytes = 1024;

}  // namespace

Records::Records(const DataFile& file, IdxReader& reader) : file_(file), header_(reader.header()) {
  const std::size_t bytes = header_.data_bytes();
  const bool is_small = header_.record_bytes <= kShortRecordBytes && bytes <= kSmallFileBytes;
  if (!reader.is_compressed() && !is_small) {
    record_.resize(header_.record_bytes);
    return;
  }

  // Huge pages, where there are any, save page faults now and TLB misses on every shuffled read.
  const std::size_t unit = bytes >= kHugePageBytes ? kHugePageBytes : kCacheLineBytes;
  const std::size_t rounded = (bytes + unit - 1) / unit * unit;
  all_.reset(static_cast<std::byte*>(std::aligned_alloc(unit, rounded)));
  if (!all_) {
    throw Error(fmt::format("{} needs {} of memory, which cannot be had", file.label(),
                            counted(bytes, "byte")));
  }
  if (unit == kHugePageBytes) ::madvise(all_.get(), rounded, MADV_HUGEPAGE);
  reader.read({all_.get(), bytes});
}

const std::byte* Records::at(std::uint64_t number) {
  const std::uint64_t offset = number * header_.record_bytes;
  if (all_) return all_.get() + offset;
  file_.read(header_.header_bytes + offset, record_);
  return record_.data();
}

void Records::prefetch(std::uint64_t number) const {
  if (!all_) return;
  const std::byte* record = all_.get() + (number * header_.record_bytes);
  const std::size_t bytes = std::min(header_.record_bytes, kPrefetchBytes);
  for (std::size_t i = 0; i < bytes; i += kCacheLineBytes) __builtin_prefetch(record + i);
}

}  // namespace holdfast
