#pragma once

#include <cstddef>
#include <span>

#include "core/base/random.h"
#include "core/params/layout.h"

namespace holdfast {

/// Writes version 0 of the floats from `offset` on, which may be frozen ones. Each depends on the
/// key, its tensor's name and its place in that tensor alone.
void initialize_parameters(const ParameterLayout& layout, RandomKey key, std::size_t offset,
                           std::span<float> weights);

}  // namespace holdfast
