#pragma once

#include <bit>
#include <cstdint>

namespace holdfast {

/// What the factors of matmuls and convolutions are rounded to. Their sums are floats.
enum class FactorType : std::uint8_t { fp32, bf16 };

/// The upper half of a float.
enum class BrainFloat : std::uint16_t {};

/// Rounds to the nearest, ties to even. A NaN stays a NaN.
constexpr BrainFloat to_brain_float(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const bool is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
  const std::uint32_t rounded = is_nan ? bits | 0x400000U : bits + 0x7FFFU + ((bits >> 16U) & 1U);
  return static_cast<BrainFloat>(rounded >> 16U);
}

constexpr float to_float(BrainFloat value) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(value) << 16U);
}

}  // namespace holdfast
