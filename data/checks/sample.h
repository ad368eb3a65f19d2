#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "core/base/random.h"
#include "data/record_source.h"

namespace holdfast {

/// A bounded part of a source: all of small data, and otherwise a block from each stretch of it.
/// It depends on the key and the listing alone. `source` must outlive it.
class Sample {
 public:
  /// Takes the number of a piece, and what its reader has found. Returns whether to read on in the
  /// piece.
  using Visit = std::function<bool(std::size_t piece, RecordReader::Found, const Record&,
                                   const RecordReader&)>;

  /// Pieces that have no more than `whole_bytes` on disk in all are read to their ends, however
  /// much they hold. Otherwise a large one gives its beginning.
  Sample(const RecordSource& source, RandomKey key, std::uint64_t whole_bytes = 0);

  const RecordSource& source() const { return source_; }
  /// The block of each piece.
  const std::vector<std::uint64_t>& blocks() const { return blocks_; }

  /// Visits the records of each piece in order, and several pieces at once. Returns whether those
  /// were all of the source's. Throws as a RecordReader does.
  bool read(const Visit& visit) const;

 private:
  const RecordSource& source_;
  std::vector<std::uint64_t> blocks_;
  bool reads_to_ends_ = false;
};

}  // namespace holdfast
