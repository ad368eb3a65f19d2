#include "core/storage/scattered.h"

#include <vector>

namespace holdfast {

void read_scattered(const ReadableFile& file, std::span<const ByteRange> ranges,
                    std::size_t seek_bytes, const std::function<void(std::size_t, Bytes)>& take) {
  const std::uint64_t most_at_once = 16 * std::uint64_t{seek_bytes};
  std::vector<std::byte> bytes;
  for (std::size_t first = 0, end = 0; first < ranges.size(); first = end) {
    const std::uint64_t start = ranges[first].offset;
    end = first + 1;
    while (end < ranges.size() && ranges[end].offset - ranges[end - 1].end() <= seek_bytes &&
           ranges[end].end() - start <= most_at_once) {
      ++end;
    }
    const std::size_t size = ranges[end - 1].end() - start;
    if (bytes.size() < size) bytes.resize(size);
    file.read(start, std::span(bytes).first(size));
    for (std::size_t index = first; index < end; ++index) {
      take(index, Bytes(bytes).subspan(ranges[index].offset - start, ranges[index].size));
    }
  }
}

}  // namespace holdfast
