#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/random.h"

namespace holdfast {

/// Uniform within ±`limit`.
inline std::vector<float> random_floats(std::size_t count, std::uint64_t seed, double limit = 1) {
  RandomStream stream{RandomKey(seed)};
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(limit * ((2 * stream.uniform()) - 1));
  return values;
}

/// Stricter than ==, which takes -0 for 0.
inline bool same_bytes(std::span<const float> a, std::span<const float> b) {
  return std::ranges::equal(std::as_bytes(a), std::as_bytes(b));
}

/// A copy that starts `shift` floats into its allocation and ends with it.
class ShiftedFloats {
 public:
  ShiftedFloats(std::span<const float> values, std::size_t shift)
      : memory_(shift + values.size()), shift_(shift) {
    std::ranges::copy(values, this->values().begin());
  }

  std::span<float> values() { return std::span(memory_).subspan(shift_); }

 private:
  std::vector<float> memory_;
  std::size_t shift_;
};

}  // namespace holdfast
