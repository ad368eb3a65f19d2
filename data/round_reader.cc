#include "data/round_reader.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "data/parallel.h"

namespace holdfast {
namespace {

/// Blocks that fit the window on disk may take so many times as much memory: bytes become floats.
constexpr double kGrowth = 4.5;
/// For its place in a strand and in a window.
constexpr std::size_t kEntryOverhead = 16;

}  // namespace

RoundReader::RoundReader(const RecordSource& source, const EntryWriter& writer,
                         const LanePlan& plan, std::span<const std::uint64_t> blocks)
    : source_(source), writer_(writer), keeps_order_(!plan.is_shuffled()) {
  std::uint64_t bytes = 0;
  for (const std::uint64_t block : blocks) bytes += source.bytes_of(block);
  const double memory =
      static_cast<double>(plan.window_bytes()) * (bytes / 2 <= plan.window_bytes() ? kGrowth : 1);
  // Shares that follow the blocks' sizes make them all end at about the same time.
  for (const std::uint64_t block : blocks) {
    const double share = static_cast<double>(source.bytes_of(block)) / static_cast<double>(bytes);
    strands_.push_back({.block = block, .quota = static_cast<std::uint64_t>(memory * share) + 1});
  }
}

Window RoundReader::next(const std::stop_token& stop) {
  for_each_index(strands_.size(), readers_for(source_.listing().files.front().path),
                 [&](std::size_t index) { fill(strands_[index], stop); });

  Window window;
  std::size_t entries = 0;
  for (const Strand& strand : strands_) entries += strand.starts.size();
  window.entries.reserve(entries);
  for (Strand& strand : strands_) {
    const float* const words = window.chunks.emplace_back(std::exchange(strand.words, {})).data();
    for (const std::size_t start : std::exchange(strand.starts, {})) {
      window.entries.push_back(words + start);
    }
    if (keeps_order_ && !strand.has_ended) break;
  }
  std::erase_if(strands_,
                [](const Strand& strand) { return strand.has_ended && strand.starts.empty(); });
  window.is_last = strands_.empty();
  return window;
}

void RoundReader::fill(Strand& strand, const std::stop_token& stop) {
  if (strand.has_ended || !strand.starts.empty()) return;
  if (!strand.reader) strand.reader = source_.read(strand.block);
  const auto block_bytes = static_cast<double>(source_.bytes_of(strand.block));
  const double expected = std::min(static_cast<double>(strand.quota), block_bytes * growth_);
  strand.words.reserve(static_cast<std::size_t>(expected) * 9 / 8 / sizeof(float));

  Record record;
  std::size_t bytes = 0;
  for (; bytes < strand.quota;
       bytes = (strand.words.size() * sizeof(float)) + (strand.starts.size() * kEntryOverhead)) {
    if (stop.stop_requested()) throw Error("reading was stopped");
    const RecordReader::Found found = strand.reader->next(record);
    if (found == RecordReader::Found::end) {
      strand.has_ended = true;
      strand.reader.reset();
      growth_ = static_cast<double>(strand.words.size() * sizeof(float)) / block_bytes;
      break;
    }
    strand.starts.push_back(strand.words.size());
    writer_.write(found, record, *strand.reader, strand.words);
  }
  if (strand.words.size() < strand.words.capacity() * 3 / 4) strand.words.shrink_to_fit();
}

}  // namespace holdfast
