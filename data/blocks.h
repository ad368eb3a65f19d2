#pragma once

#include <cstdint>
#include <string>

#include "data/dataset.h"
#include "data/listing.h"

namespace holdfast {

/// The size of a block, unless the files come in larger row groups.
inline constexpr std::uint64_t kBlockBytes = 256 << 10;

/// Whether the blocks are large row groups, each of which is slow to open and takes tens of
/// megabytes while it is.
inline bool has_large_blocks(const Listing& listing) { return listing.block_bytes > kBlockBytes; }

struct BlockChoice {
  /// For `Listing::block_bytes`.
  std::uint64_t bytes = 0;
  /// Why that is 0, naming a file.
  std::string why_uncut;
};

/// Judges by a few of the files. Throws as `open_records` does.
BlockChoice choose_blocks(const Files& files, const Job& job, Split split, const Listing& listing);

}  // namespace holdfast
