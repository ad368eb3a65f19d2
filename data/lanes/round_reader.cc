#include "data/lanes/round_reader.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/base/error.h"
#include "data/parallel.h"

namespace holdfast {
namespace {

/// Blocks that fit the window on disk may take so many times as much memory: bytes become floats.
constexpr double kGrowth = 4.5;
/// For its place in a strand and in a window.
constexpr std::size_t kEntryOverhead = 16;

std::size_t bytes_of(const BlockEntries& entries) {
  return (entries.words.size() * sizeof(float)) + (entries.starts.size() * kEntryOverhead);
}

RecordReader::Found read_next(RecordReader& reader, Record& record, const std::stop_token& stop) {
  if (stop.stop_requested()) throw Error("reading was stopped");
  return reader.next(record);
}

}  // namespace

RoundReader::RoundReader(const RecordSource& source, const EntryWriter& writer,
                         const LanePlan& plan, std::span<const std::uint64_t> blocks,
                         KeptBlocks& kept)
    : source_(source), writer_(writer), kept_(kept), keeps_order_(!plan.is_shuffled()) {
  std::uint64_t bytes = 0;
  for (const std::uint64_t block : blocks) bytes += source.bytes_of(block);
  const double memory =
      static_cast<double>(plan.window_bytes()) * (bytes / 2 <= plan.window_bytes() ? kGrowth : 1);
  // Shares that follow the blocks' sizes make them all end at about the same time.
  for (const std::uint64_t block : blocks) {
    const double share = static_cast<double>(source.bytes_of(block)) / static_cast<double>(bytes);
    strands_.push_back({.block = block, .quota = static_cast<std::uint64_t>(memory * share) + 1});
  }
  if (plan.is_shuffled() && source.is_read_in_passes()) {
    pass_bytes_ = static_cast<std::uint64_t>(static_cast<double>(plan.window_bytes()) * kGrowth);
  }
}

Window RoundReader::next(const std::stop_token& stop) {
  const std::size_t threads = readers_for(source_.listing().files.front().path);
  if (passes_ == 0) {
    for_each_index(strands_.size(), threads, [&](std::size_t i) { fill(strands_[i], stop); });
  }
  if (windows_ == 0 && pass_bytes_ > 0) count_passes(stop);
  if (passes_ > 0) {
    for_each_index(strands_.size(), threads,
                   [&](std::size_t i) { fill_in_pass(strands_[i], stop); });
  }
  ++windows_;

  Window window;
  std::size_t entries = 0;
  for (const Strand& strand : strands_)
    entries += strand.entries ? strand.entries->starts.size() : 0;
  window.entries.reserve(entries);
  for (Strand& strand : strands_) {
    if (strand.entries) {
      const BlockEntries& chunk = *window.chunks.emplace_back(std::move(strand.entries));
      for (const std::size_t start : chunk.starts) window.entries.push_back(&chunk.words[start]);
    }
    if (keeps_order_ && !strand.has_ended) break;
  }
  std::erase_if(strands_, [](const Strand& strand) { return strand.has_ended && !strand.entries; });
  window.is_last = strands_.empty();
  return window;
}

void RoundReader::fill(Strand& strand, const std::stop_token& stop) {
  if (strand.has_ended || strand.entries) return;
  const bool may_keep = !kept_.empty() && !strand.reader;
  if (may_keep && kept_[strand.block] && bytes_of(*kept_[strand.block]) < strand.quota) {
    strand.entries = kept_[strand.block];
    strand.has_ended = true;
    return;
  }
  if (!strand.reader) strand.reader = source_.read(strand.block);
  const auto block_bytes = static_cast<double>(source_.bytes_of(strand.block));
  const double expected = std::min(static_cast<double>(strand.quota), block_bytes * growth_);
  BlockEntries entries;
  auto& [words, starts] = entries;
  words.reserve(static_cast<std::size_t>(expected) * 9 / 8 / sizeof(float));

  for (Record record; bytes_of(entries) < strand.quota;) {
    const RecordReader::Found found = read_next(*strand.reader, record, stop);
    if (found == RecordReader::Found::end) {
      strand.has_ended = true;
      strand.reader.reset();
      growth_ = static_cast<double>(words.size() * sizeof(float)) / block_bytes;
      break;
    }
    starts.push_back(words.size());
    writer_.write(found, record, *strand.reader, words);
  }
  if (starts.empty()) return;
  if (words.size() < words.capacity() * 3 / 4) words.shrink_to_fit();
  strand.entries = std::make_shared<const BlockEntries>(std::move(entries));
  if (may_keep && strand.has_ended) kept_[strand.block] = strand.entries;
}

void RoundReader::count_passes(const std::stop_token& stop) {
  std::vector<std::uint64_t> rests(strands_.size());
  for_each_index(strands_.size(), readers_for(source_.listing().files.front().path),
                 [&](std::size_t i) {
                   Strand& strand = strands_[i];
                   Words words;
                   for (Record record; !strand.has_ended; words.clear()) {
                     const RecordReader::Found found = read_next(*strand.reader, record, stop);
                     strand.has_ended = found == RecordReader::Found::end;
                     if (strand.has_ended) break;
                     writer_.write(found, record, *strand.reader, words);
                     rests[i] += (words.size() * sizeof(float)) + kEntryOverhead;
                   }
                   strand.reader.reset();
                 });
  std::uint64_t bytes = std::accumulate(rests.begin(), rests.end(), std::uint64_t{0});
  if (bytes == 0) return;
  for (Strand& strand : strands_) {
    if (strand.entries) bytes += bytes_of(*std::exchange(strand.entries, nullptr));
  }
  passes_ = ((bytes - 1) / pass_bytes_) + 1;
}

void RoundReader::fill_in_pass(Strand& strand, const std::stop_token& stop) const {
  const std::unique_ptr<RecordReader> reader = source_.read(strand.block);
  // Each run of records is dealt from another start, in case the rows repeat a pattern.
  const RandomKey starts(strand.block);
  BlockEntries entries;
  Record record;
  for (std::uint64_t number = 0;; ++number) {
    const RecordReader::Found found = read_next(*reader, record, stop);
    if (found == RecordReader::Found::end) break;
    if ((number + starts.below(passes_, number / passes_)) % passes_ != windows_) continue;
    entries.starts.push_back(entries.words.size());
    writer_.write(found, record, *reader, entries.words);
  }
  strand.has_ended = windows_ + 1 == passes_;
  strand.entries = std::make_shared<const BlockEntries>(std::move(entries));
}

}  // namespace holdfast
