#pragma once

#include <algorithm>
#include <cstddef>

#include "core/base/ids.h"
#include "core/math/vector_math.h"

namespace holdfast {

/// A whole number of pages, so that a worker can map several servers' shards side by side, and
/// small enough that a block's sums stay in the first-level cache until the optimizer reads them.
inline constexpr std::size_t kBlockFloats = 2048;

/// A run of the flat parameter vector.
struct FloatRange {
  std::size_t offset = 0;
  std::size_t count = 0;

  std::size_t end() const { return offset + count; }
};

/// How a flat parameter vector is cut.
struct Blocks {
  std::size_t floats = 0;
  std::size_t block_floats = kBlockFloats;
  /// The least part of a gradient that is worth pushing ahead of the rest.
  std::size_t piece_floats = std::size_t{1} << 20U;

  /// How many pieces of at least `factor * piece_floats` the vector can be cut into, from 1 to
  /// `most`.
  std::size_t pieces(std::size_t most, std::size_t factor = 1) const {
    return std::clamp<std::size_t>(floats / (factor * std::max(piece_floats, block_floats)), 1,
                                   most);
  }

  /// How many values to add or update at a time. A GPU takes few long runs faster than many short
  /// ones, and the length only bounds the scratch of their sums.
  std::size_t run_floats(const VectorMath& math) const {
    return math.is_host() ? block_floats : std::size_t{1} << 24U;
  }

  /// A shard's even share of the blocks: none, if there are more shards than blocks.
  FloatRange range_of(ShardId shard, std::size_t shards) const {
    const std::size_t blocks = (floats + block_floats - 1) / block_floats;
    const auto edge = [&](std::size_t index) {
      return std::min(floats, blocks * index / shards * block_floats);
    };
    const std::size_t offset = edge(index_of(shard));
    return {.offset = offset, .count = edge(index_of(shard) + 1) - offset};
  }
};

}  // namespace holdfast
