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

/// Entries in memory, which the lanes of a group share out.
struct ShuffleBuffer {
  std::vector<std::shared_ptr<const BlockEntries>> chunks;
  /// They point into `chunks`, in the order of reading.
  std::vector<const float*> entries;
  /// It is the last buffer of its block set.
  bool is_last = true;
};

/// Reads a set of blocks into one shuffle buffer or, if they prove too large for that, into several
/// in turn. When shuffling, each buffer has a share of every block: its next records, or if the
/// source `is_read_in_passes`, records from all over it. The same arguments always give the same
/// buffers. One thread at a time may use it, and `source` and `writer` must outlive it.
class BufferFiller {
 public:
  /// Unless `kept` is empty, blocks that one buffer holds whole are left there and taken from
  /// there, which changes no buffer. `kept` must outlive this.
  BufferFiller(const RecordSource& source, const EntryWriter& writer, const LanePlan& plan,
               std::span<const std::uint64_t> blocks, KeptBlocks& kept);

  /// Throws as a RecordReader does, and Error if it is stopped.
  ShuffleBuffer next(const std::stop_token& stop);

 private:
  /// A block that is being read.
  struct OpenBlock {
    std::uint64_t block = 0;
    /// The bytes that it may bring to one buffer.
    std::uint64_t quota = 0;
    std::unique_ptr<RecordReader> reader;
    bool has_ended = false;
    /// What has been read and is in no buffer yet.
    std::shared_ptr<const BlockEntries> entries;
  };

  void fill(OpenBlock& open, const std::stop_token& stop);
  /// After the first `fill`: reads the rest, to see how many buffers it would take.
  void count_passes(const std::stop_token& stop);
  /// Reads all of the block, and keeps one of every `passes_` records.
  void fill_in_pass(OpenBlock& open, const std::stop_token& stop) const;

  const RecordSource& source_;
  const EntryWriter& writer_;
  KeptBlocks& kept_;
  bool keeps_order_;
  std::vector<OpenBlock> open_blocks_;
  /// The memory for a buffer that is read in a pass; 0 if none may be.
  std::uint64_t pass_bytes_ = 0;
  /// 0 unless the set has proved too large for one buffer.
  std::uint64_t passes_ = 0;
  /// How many buffers it has given.
  std::uint64_t buffers_ = 0;
  /// How many times its size on disk the last block took in memory. It only saves reallocating.
  std::atomic<double> growth_ = 1;
};

}  // namespace holdfast
