#pragma once

#include <span>

// Floats rounded to bfloat16: to the nearest, ties to even, and a NaN stays one. "Packed" floats
// each hold two such numbers. As in vector.h, any alignment and any thread will do.

namespace holdfast {

/// Rounds both terms, adds them, and rounds the sum, which may be `a` or `b`.
void add_bf16(std::span<const float> a, std::span<const float> b, std::span<float> sum);

/// Rounds `values` into `packed`, which is half as long.
void pack_bf16(std::span<const float> values, std::span<float> packed);
void unpack_bf16(std::span<const float> packed, std::span<float> values);

}  // namespace holdfast
