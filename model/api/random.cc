#include "core/base/random.h"

#include <cmath>
#include <numbers>

#include "include/holdfast/holdfast.h"

namespace holdfast::api {

std::uint64_t Random::bits(std::uint64_t index) const { return RandomKey(seed_).bits(index); }

// Drawn from 24 bits, since a double would sometimes be rounded up to 1 as a float.
float Random::uniform(std::uint64_t index) const {
  return static_cast<float>(bits(index) >> 40U) * 0x1p-24F;
}

// Box and Muller's transform.
float Random::normal(std::uint64_t index) const {
  const RandomKey key = RandomKey(seed_).with(index);
  return static_cast<float>(std::sqrt(-2 * std::log(1 - key.uniform(0))) *
                            std::cos(2 * std::numbers::pi * key.uniform(1)));
}

}  // namespace holdfast::api
