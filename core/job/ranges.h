#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/job/table.h"

// Ranges that many keys share.

namespace holdfast {

/// The names of a form::Choice.
template <class... Words>
constexpr auto words(Words... each) {
  return std::array<std::string_view, sizeof...(Words)>{each...};
}

inline constexpr std::uint64_t kMaxSize = 1 << 24;
inline constexpr std::uint64_t kMaxSteps = 1'000'000'000'000'000;

inline constexpr form::Whole kSize{.least = 1, .most = kMaxSize};
inline constexpr form::Whole kSteps{.least = 1, .most = kMaxSteps};
inline constexpr form::Whole kStepsOrNone{.least = 0, .most = kMaxSteps};
// Training uses real numbers as floats, which must neither overflow nor round to zero.
inline constexpr form::Real kPositive{.least = 1e-30, .most = 1e30};
inline constexpr form::Real kNotNegative{.least = 0, .most = 1e30};
inline constexpr form::Real kFraction{.least = 0, .most = 1};
inline constexpr form::Real kBelowOne{.least = 0, .most = 1, .open_above = true};
inline constexpr form::Real kSeconds{.least = 0.001, .most = 1e9};

}  // namespace holdfast
