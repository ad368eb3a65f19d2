#pragma once

#include <cstring>
#include <span>

#include "core/base/error.h"

namespace holdfast {

/// Copies to the start of `to`. GCC 12's std::ranges::copy would move const floats one by one.
inline void copy_floats(std::span<const float> from, std::span<float> to) {
  expect(from.size() <= to.size(), "a copy has room");
  if (!from.empty()) std::memmove(to.data(), from.data(), from.size_bytes());
}

}  // namespace holdfast
