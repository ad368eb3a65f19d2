#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "core/base/random.h"

// Loops over runs of floats, in the best instructions that this processor has. They take any
// alignment, treat denormals as zero and keep no state, so any thread may call them.

namespace holdfast {

/// `sum` may be `a` or `b`.
void add(std::span<const float> a, std::span<const float> b, std::span<float> sum);

/// a·b + c, element by element. `c` may be empty, and `result` may be any of the three.
void multiply_add(std::span<const float> a, std::span<const float> b, std::span<const float> c,
                  std::span<float> result);

bool all_finite(std::span<const float> values);

/// Cuts `values` into parts of `width`, of which the last may be short, and gives each part's sum
/// of squares. A sum is finite if its values are. It has the same bytes on every instruction set,
/// and on a GPU: it is 32 interleaved sums, which are then added in halves.
void sums_of_squares(std::span<const float> values, std::size_t width, std::span<double> sums);

/// Multiplies each value by `factor`, and brings it within ±`limit`. A NaN stays one. `result`
/// may be `values`.
void scale_and_clamp(std::span<const float> values, float factor, float limit,
                     std::span<float> result);

/// Zeroes elements with probability `rate` and divides the rest by 1 - `rate`. The key and the
/// index decide which, on every instruction set alike.
void dropout(std::span<const float> x, double rate, RandomKey key, std::span<float> y);

/// The instruction set that these loops use here: "AVX3".
std::string vector_instruction_set();

}  // namespace holdfast
