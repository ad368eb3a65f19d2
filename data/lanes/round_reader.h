#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include "data/features/entries.h"
#include "data/lanes/lane_plan.h"
#include "data/record_source.h"

namespace holdfast {

/// Some of a block's entries, and where each begins.
struct BlockEntries {
  Words words;
  std::vector<std::size_t> starts;
};

/// By block: all its entries, or null.
using KeptBlocks = std::vector<std::shared_ptr<const BlockEntries>>;

/// Entries in memory, which a team's lanes share out.
struct Window {
  std::vector<std::shared_ptr<const BlockEntries>> chunks;
  /// Into the chunks, in the order of reading.
  std::vector<const float*> entries;
  /// Of its round.
  bool is_last = true;
};

/// Reads a round's blocks into one window or, if they prove too large for that, into several in
/// turn. When shuffling, each of those has a share of every block: its next records, or if the
/// source `is_read_in_passes`, records from all over it. The same arguments always give the same
/// windows. One thread at a time may use it, and `source` and `writer` must outlive it.
class RoundReader {
 public:
  /// Unless `kept` is empty, blocks that one window holds whole are left there and taken from
  /// there, which changes no window. It must outlive this too.
  RoundReader(const RecordSource& source, const EntryWriter& writer, const LanePlan& plan,
              std::span<const std::uint64_t> blocks, KeptBlocks& kept);

  /// Throws as a RecordReader does, and Error if it is stopped.
  Window next(const std::stop_token& stop);

 private:
  /// A block that is being read.
  struct Strand {
    std::uint64_t block = 0;
    /// The bytes that it may bring to one window.
    std::uint64_t quota = 0;
    std::unique_ptr<RecordReader> reader;
    bool has_ended = false;
    /// What has been read and is in no window yet.
    std::shared_ptr<const BlockEntries> entries;
  };

  void fill(Strand& strand, const std::stop_token& stop);
  /// After the first `fill`: reads the rest, to see how many windows it would take.
  void count_passes(const std::stop_token& stop);
  /// Reads all of the block, and keeps one of every `passes_` records.
  void fill_in_pass(Strand& strand, const std::stop_token& stop) const;

  const RecordSource& source_;
  const EntryWriter& writer_;
  KeptBlocks& kept_;
  bool keeps_order_;
  std::vector<Strand> strands_;
  /// The memory for a window that is read in a pass; 0 if none may be.
  std::uint64_t pass_bytes_ = 0;
  /// 0 unless the round has proved to need them.
  std::uint64_t passes_ = 0;
  /// The windows that it has given.
  std::uint64_t windows_ = 0;
  /// How many times its size on disk the last block took in memory. It only saves reallocating.
  std::atomic<double> growth_ = 1;
};

}  // namespace holdfast
