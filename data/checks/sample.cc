#include "data/checks/sample.h"

#include <algorithm>
#include <atomic>

#include "data/blocks.h"
#include "data/limits.h"
#include "data/parallel.h"

namespace holdfast {
namespace {

constexpr std::uint64_t kPieces = 64;
/// To begin a row group, each column's dictionary must be decoded.
constexpr std::uint64_t kLargePieces = 16;
/// Small files are quick to read, and it takes more of them to say anything.
constexpr std::uint64_t kSmallPieces = 512;
constexpr std::uint64_t kSmallPieceBytes = 32 << 10;
/// A bound on the decoded values, which matters where a block is a whole file.
constexpr std::uint64_t kSampleBytes = 64 << 20;

std::size_t bytes_in(const Record& record) {
  std::size_t bytes = sizeof(float);
  for (const Field& field : record.fields) {
    bytes += field.size() * sizeof(float);
    for (const std::string_view text : field.texts) bytes += text.size();
  }
  return bytes;
}

}  // namespace

Sample::Sample(const RecordSource& source, RandomKey key, std::uint64_t whole_bytes)
    : source_(source) {
  const bool are_small = source.bytes() / source.blocks() <= kSmallPieceBytes;
  const bool is_little = source.bytes() <= std::min(whole_bytes, kMostCheckedBytes);
  const std::uint64_t most =
      has_large_blocks(source.listing()) && source.bytes() > whole_bytes ? kLargePieces : kPieces;
  const std::uint64_t pieces =
      std::min(source.blocks(), are_small || is_little ? kSmallPieces : most);
  std::uint64_t bytes = 0;
  for (Block stretch{.count = pieces}; stretch.index < pieces; ++stretch.index) {
    const std::uint64_t first = stretch.begin(source.blocks());
    blocks_.push_back(first + key.below(stretch.end(source.blocks()) - first, stretch.index));
    bytes += source.bytes_of(blocks_.back());
  }
  reads_to_ends_ = bytes <= whole_bytes;
}

bool Sample::read(const Visit& visit) const {
  std::atomic<bool> is_whole = blocks_.size() == source_.blocks();
  const std::size_t threads = readers_for(source_.listing().files.front().path);
  for_each_index(blocks_.size(), threads, [&](std::size_t piece) {
    const std::unique_ptr<RecordReader> reader = source_.read(blocks_[piece]);
    Record record;
    for (std::uint64_t bytes = 0;; bytes += bytes_in(record)) {
      const RecordReader::Found found = reader->next(record);
      if (found == RecordReader::Found::end) return;
      const bool has_enough = !reads_to_ends_ && bytes > kSampleBytes / blocks_.size();
      if (has_enough || !visit(piece, found, record, *reader)) break;
    }
    is_whole = false;
  });
  return is_whole;
}

}  // namespace holdfast
