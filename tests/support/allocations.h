#pragma once

#include <cstddef>

namespace holdfast {

/// Calls of operator new so far, on any thread. Linking this replaces the operator, so a test that
/// counts is a program of its own.
std::size_t allocations_so_far();

}  // namespace holdfast
