#pragma once

#include <array>
#include <cstdint>

namespace holdfast {

/// A sum of squares of floats, in fixed point and without rounding. So it is the same in whatever
/// order and groups its terms are added.
struct SquareSum {
  /// The least significant first. There is room for 2^64 squares of any floats.
  std::array<std::uint64_t, 11> words{};
  bool is_finite = true;

  /// `squares` is itself a sum of squares of floats, rounded to a double.
  void add(double squares);
  void add(const SquareSum& other);
  /// The square root of the sum; NaN if a term was not finite.
  double root() const;

  bool operator==(const SquareSum&) const = default;
};

}  // namespace holdfast
