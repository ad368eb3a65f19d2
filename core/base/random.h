#pragma once

#include <cstdint>
#include <string_view>

#include "core/base/hash.h"

namespace holdfast {

/// A counter-based generator: value `i` is a function of the key and `i` alone. Keys are derived
/// from what the numbers are for, never from who draws them, so any process draws the same ones.
class RandomKey {
 public:
  constexpr explicit RandomKey(std::uint64_t seed) : state_(mix(seed + kGamma)) {}

  constexpr RandomKey with(std::uint64_t part) const { return RandomKey(bits(part)); }
  RandomKey with(std::string_view part) const { return with(hash_text(part)); }

  /// SplitMix64's output number `counter`.
  constexpr std::uint64_t bits(std::uint64_t counter) const {
    return mix(state_ + ((counter + 1) * kGamma));
  }

  /// In [0, 1).
  constexpr double uniform(std::uint64_t counter) const {
    return static_cast<double>(bits(counter) >> 11U) * 0x1p-53;
  }

  /// In [0, bound). The bias is below bound / 2^64.
  constexpr std::uint64_t below(std::uint64_t bound, std::uint64_t counter) const {
    return bits(counter) % bound;
  }

 private:
  static constexpr std::uint64_t kGamma = 0x9E3779B97F4A7C15;

  static constexpr std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27U)) * 0x94D049BB133111EB;
    return x ^ (x >> 31U);
  }

  std::uint64_t state_;
};

/// Draws a key's values in turn.
class RandomStream {
 public:
  constexpr explicit RandomStream(RandomKey key) : key_(key) {}

  constexpr std::uint64_t bits() { return key_.bits(drawn_++); }
  constexpr double uniform() { return key_.uniform(drawn_++); }
  constexpr std::uint64_t below(std::uint64_t bound) { return key_.below(bound, drawn_++); }

 private:
  RandomKey key_;
  std::uint64_t drawn_ = 0;
};

}  // namespace holdfast
