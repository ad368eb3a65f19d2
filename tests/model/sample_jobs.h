#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/job/job.h"
#include "core/params/layout.h"
#include "data/batch.h"

namespace holdfast {

/// A job from the items of its layer list and of its loss tables, as in a job file. Its features
/// are the numbers `grid` [2, 3], `scalar`, `x` [5] and `y` [3], and the classes `flag` (2) and
/// `label` (3).
Job sample_job(std::string_view layers, std::string_view loss);

/// Numbers are from 0 to 1.
Batch random_batch(const Job& job, std::size_t size, std::uint64_t seed);

/// With random biases too, and zeros in the gaps.
std::vector<float> random_weights(const ParameterLayout& layout, std::uint64_t seed);

/// The message of the InputError that `action` throws.
std::string refusal_of(const std::function<void()>& action);

}  // namespace holdfast
