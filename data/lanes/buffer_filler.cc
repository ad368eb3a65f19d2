#include "data/lanes/buffer_filler.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/base/error.h"
#include "data/parallel.h"

namespace holdfast {
namespace {

/// Blocks that fit the buffer on disk may take so many times as much memory: bytes become floats.
constexpr double kGrowth = 4.5;
/// The bytes for an entry's place in its block's entries and in a buffer.
constexpr std::size_t kEntryOverhead = 16;

std::size_t bytes_of(const BlockEntries& entries) {
  return (entries.words.size() * sizeof(float)) + (entries.starts.size() * kEntryOverhead);
}

RecordReader::Found read_next(RecordReader& reader, Record& record, const std::stop_token& stop) {
  if (stop.stop_requested()) throw Error("reading was stopped");
  return reader.next(record);
}

}  // namespace

BufferFiller::BufferFiller(const RecordSource& source, const EntryWriter& writer,
                           const LanePlan& plan, std::span<const std::uint64_t> blocks,
                           KeptBlocks& kept)
    : source_(source), writer_(writer), kept_(kept), keeps_order_(!plan.is_shuffled()) {
  std::uint64_t bytes = 0;
  for (const std::uint64_t block : blocks) bytes += source.bytes_of(block);
  const double memory =
      static_cast<double>(plan.buffer_bytes()) * (bytes / 2 <= plan.buffer_bytes() ? kGrowth : 1);
  // Shares that follow the blocks' sizes make them all end at about the same time.
  for (const std::uint64_t block : blocks) {
    const double share = static_cast<double>(source.bytes_of(block)) / static_cast<double>(bytes);
    open_blocks_.push_back(
        {.block = block, .quota = static_cast<std::uint64_t>(memory * share) + 1});
  }
  if (plan.is_shuffled() && source.is_read_in_passes()) {
    pass_bytes_ = static_cast<std::uint64_t>(static_cast<double>(plan.buffer_bytes()) * kGrowth);
  }
}

ShuffleBuffer BufferFiller::next(const std::stop_token& stop) {
  const std::size_t threads = readers_for(source_.listing().files.front().path);
  if (passes_ == 0) {
    for_each_index(open_blocks_.size(), threads,
                   [&](std::size_t i) { fill(open_blocks_[i], stop); });
  }
  if (buffers_ == 0 && pass_bytes_ > 0) count_passes(stop);
  if (passes_ > 0) {
    for_each_index(open_blocks_.size(), threads,
                   [&](std::size_t i) { fill_in_pass(open_blocks_[i], stop); });
  }
  ++buffers_;

  ShuffleBuffer buffer;
  std::size_t entries = 0;
  for (const OpenBlock& open : open_blocks_)
    entries += open.entries ? open.entries->starts.size() : 0;
  buffer.entries.reserve(entries);
  for (OpenBlock& open : open_blocks_) {
    if (open.entries) {
      const BlockEntries& chunk = *buffer.chunks.emplace_back(std::move(open.entries));
      for (const std::size_t start : chunk.starts) buffer.entries.push_back(&chunk.words[start]);
    }
    if (keeps_order_ && !open.has_ended) break;
  }
  std::erase_if(open_blocks_,
                [](const OpenBlock& open) { return open.has_ended && !open.entries; });
  buffer.is_last = open_blocks_.empty();
  return buffer;
}

void BufferFiller::fill(OpenBlock& open, const std::stop_token& stop) {
  if (open.has_ended || open.entries) return;
  const bool may_keep = !kept_.empty() && !open.reader;
  if (may_keep && kept_[open.block] && bytes_of(*kept_[open.block]) < open.quota) {
    open.entries = kept_[open.block];
    open.has_ended = true;
    return;
  }
  if (!open.reader) open.reader = source_.read(open.block);
  const auto block_bytes = static_cast<double>(source_.bytes_of(open.block));
  const double expected = std::min(static_cast<double>(open.quota), block_bytes * growth_);
  BlockEntries entries;
  auto& [words, starts] = entries;
  words.reserve(static_cast<std::size_t>(expected) * 9 / 8 / sizeof(float));

  for (Record record; bytes_of(entries) < open.quota;) {
    const RecordReader::Found found = read_next(*open.reader, record, stop);
    if (found == RecordReader::Found::end) {
      open.has_ended = true;
      open.reader.reset();
      growth_ = static_cast<double>(words.size() * sizeof(float)) / block_bytes;
      break;
    }
    starts.push_back(words.size());
    writer_.write(found, record, *open.reader, words);
  }
  if (starts.empty()) return;
  if (words.size() < words.capacity() * 3 / 4) words.shrink_to_fit();
  open.entries = std::make_shared<const BlockEntries>(std::move(entries));
  if (may_keep && open.has_ended) kept_[open.block] = open.entries;
}

void BufferFiller::count_passes(const std::stop_token& stop) {
  std::vector<std::uint64_t> rests(open_blocks_.size());
  for_each_index(open_blocks_.size(), readers_for(source_.listing().files.front().path),
                 [&](std::size_t i) {
                   OpenBlock& open = open_blocks_[i];
                   Words words;
                   for (Record record; !open.has_ended; words.clear()) {
                     const RecordReader::Found found = read_next(*open.reader, record, stop);
                     open.has_ended = found == RecordReader::Found::end;
                     if (open.has_ended) break;
                     writer_.write(found, record, *open.reader, words);
                     rests[i] += (words.size() * sizeof(float)) + kEntryOverhead;
                   }
                   open.reader.reset();
                 });
  std::uint64_t bytes = std::accumulate(rests.begin(), rests.end(), std::uint64_t{0});
  if (bytes == 0) return;
  for (OpenBlock& open : open_blocks_) {
    if (open.entries) bytes += bytes_of(*std::exchange(open.entries, nullptr));
  }
  passes_ = ((bytes - 1) / pass_bytes_) + 1;
}

void BufferFiller::fill_in_pass(OpenBlock& open, const std::stop_token& stop) const {
  const std::unique_ptr<RecordReader> reader = source_.read(open.block);
  // Each run of records begins with another pass, in case the rows repeat a pattern.
  const RandomKey starts(open.block);
  BlockEntries entries;
  Record record;
  for (std::uint64_t number = 0;; ++number) {
    const RecordReader::Found found = read_next(*reader, record, stop);
    if (found == RecordReader::Found::end) break;
    if ((number + starts.below(passes_, number / passes_)) % passes_ != buffers_) continue;
    entries.starts.push_back(entries.words.size());
    writer_.write(found, record, *reader, entries.words);
  }
  open.has_ended = buffers_ + 1 == passes_;
  open.entries = std::make_shared<const BlockEntries>(std::move(entries));
}

}  // namespace holdfast
