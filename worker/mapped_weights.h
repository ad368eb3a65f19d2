#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "core/base/buffer.h"

namespace holdfast {

/// Shows several shards as one flat vector without copying them, by mapping their shared memory
/// side by side. Showing the same buffers again costs nothing. For one thread at a time.
class MappedWeights {
 public:
  explicit MappedWeights(std::size_t floats) : floats_(floats) {}
  MappedWeights(const MappedWeights&) = delete;
  MappedWeights& operator=(const MappedWeights&) = delete;
  ~MappedWeights();

  /// `shards`, end to end, until the next call. They are copied if one is not shared memory or does
  /// not start on a page. Throws Error.
  std::span<const float> show(std::span<const Payload> shards);

 private:
  std::span<const float> map(std::span<const Payload> shards);

  std::size_t floats_;
  float* reserved_ = nullptr;
  /// By shard: what is mapped there.
  std::vector<std::weak_ptr<const Buffer>> mapped_;
  std::vector<float> copy_;
};

}  // namespace holdfast
