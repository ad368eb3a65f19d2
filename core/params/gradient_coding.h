#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "core/job/job.h"
#include "core/math/vector_math.h"

namespace holdfast {

/// How dense gradients are added and how they travel: `cluster.compression`.
///
/// With bf16 every node of the slices' tree is a bf16 number: each slice is rounded, and so is each
/// sum of two nodes. Any subtree can then travel at half the size without changing the result.
/// Offsets and counts of values are even, as those of blocks are.
class GradientCoding {
 public:
  GradientCoding() = default;
  /// All spans are in the memory of `math`.
  explicit GradientCoding(GradientCompression compression,
                          std::shared_ptr<VectorMath> math = host_math())
      : is_packed_(compression == GradientCompression::bf16), math_(std::move(math)) {}

  VectorMath& math() const { return *math_; }

  /// False if values travel as they are.
  bool is_packed() const { return is_packed_; }
  /// The floats that this many values take when they travel.
  std::size_t floats_for(std::size_t values) const { return is_packed_ ? values / 2 : values; }

  /// Makes a node of the tree from its children. `sum` may be `a` or `b`.
  void add(std::span<const float> a, std::span<const float> b, std::span<float> sum) const;

  void encode(std::span<const float> values, std::span<float> coded) const;
  /// Returns the decoded values: `coded` itself, or the front of `scratch`.
  std::span<const float> decode(std::span<const float> coded, std::span<float> scratch) const;

 private:
  bool is_packed_ = false;
  std::shared_ptr<VectorMath> math_ = host_math();
};

}  // namespace holdfast
