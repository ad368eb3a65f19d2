#pragma once

#include <span>
#include <string>

#include "core/base/random.h"

// Loops over runs of floats, in the best instructions that this processor has. They take any
// alignment, treat denormals as zero and keep no state, so any thread may call them.

namespace holdfast {

/// `sum` may be `a` or `b`.
void add(std::span<const float> a, std::span<const float> b, std::span<float> sum);

/// As Device::multiply_add.
void multiply_add(std::span<const float> a, std::span<const float> b, std::span<const float> c,
                  std::span<float> result);

bool all_finite(std::span<const float> values);

/// Summed as doubles, so it is finite if the values are.
double sum_of_squares(std::span<const float> values);

void scale(std::span<float> values, float factor);

/// Brings each value within ±`limit`. A NaN stays one.
void clamp(std::span<float> values, float limit);

/// As Device::dropout. Every instruction set drops the same elements.
void dropout(std::span<const float> x, double rate, RandomKey key, std::span<float> y);

/// The instruction set that these loops use here: "AVX3".
std::string vector_instruction_set();

}  // namespace holdfast
