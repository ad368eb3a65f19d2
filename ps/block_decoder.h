#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/base/thread_pool.h"
#include "core/params/gradient_coding.h"
#include "core/protocol/actor.h"

namespace holdfast {

/// Decodes a gradient in the host's memory one block at a time, so that the floats are still in the
/// cache when the optimizer reads them. The threads of one ThreadPool may call it at the same time.
class BlockDecoder {
 public:
  explicit BlockDecoder(const ProcessConfig& config)
      : coding_(config.job.cluster.compression), block_floats_(config.blocks.block_floats) {}

  /// Where `block` lies in a coded gradient.
  FloatRange coded_range(FloatRange block) const {
    return {.offset = coding_.floats_for(block.offset), .count = coding_.floats_for(block.count)};
  }

  /// The result lasts until `thread` calls again.
  std::span<const float> decode(std::span<const float> coded, std::size_t thread) {
    scratch_[thread].resize(block_floats_);
    return coding_.decode(coded, scratch_[thread]);
  }

 private:
  GradientCoding coding_;
  std::size_t block_floats_;
  std::array<std::vector<float>, ThreadPool::kMostThreads> scratch_;
};

}  // namespace holdfast
