#pragma once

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

/// Sums in doubles, so the result is finite if the values are.
double sum_of_squares(std::span<const float> values);

void scale(std::span<float> values, float factor);

/// Brings each value within ±`limit`. A NaN stays one.
void clamp(std::span<float> values, float limit);

/// Zeroes elements with probability `rate` and divides the rest by 1 - `rate`. The key and the
/// index decide which, on every instruction set alike.
void dropout(std::span<const float> x, double rate, RandomKey key, std::span<float> y);

/// The instruction set that these loops use here: "AVX3".
std::string vector_instruction_set();

}  // namespace holdfast
