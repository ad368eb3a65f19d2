#include "core/math/square_sum.h"

#include <bit>
#include <cmath>
#include <limits>
#include <span>

#include "core/base/error.h"

namespace holdfast {
namespace {

constexpr int kWordBits = 64;
constexpr unsigned kFractionBits = 52;
constexpr int kExponentBias = 1023;
/// The least square is 2^-298, and as a double it has 52 more bits below that.
constexpr int kLeastBit = -298 - 52;

void add_with_carry(std::span<std::uint64_t> words, __uint128_t term) {
  for (std::size_t index = 0; term != 0; ++index) {
    expect(index < words.size(), "a sum of squares fits its words");
    term += words[index];
    words[index] = static_cast<std::uint64_t>(term);
    term >>= 64U;
  }
}

}  // namespace

void SquareSum::add(double squares) {
  is_finite &= std::isfinite(squares);
  if (!is_finite || squares == 0) return;
  constexpr std::uint64_t kLeadingOne = std::uint64_t{1} << kFractionBits;
  const auto bits = std::bit_cast<std::uint64_t>(squares);
  const int place =
      static_cast<int>(bits >> kFractionBits) - kExponentBias - int{kFractionBits} - kLeastBit;
  expect(place >= 0 && place / kWordBits < std::ssize(words), "a term is made of floats' squares");
  const __uint128_t significand = kLeadingOne | (bits & (kLeadingOne - 1));
  add_with_carry(std::span(words).subspan(place / kWordBits),
                 significand << static_cast<unsigned>(place % kWordBits));
}

void SquareSum::add(const SquareSum& other) {
  is_finite &= other.is_finite;
  for (std::size_t index = 0; index < words.size(); ++index) {
    add_with_carry(std::span(words).subspan(index), other.words[index]);
  }
}

double SquareSum::root() const {
  if (!is_finite) return std::numeric_limits<double>::quiet_NaN();
  double sum = 0;
  int exponent = kLeastBit;
  for (const std::uint64_t word : words) {
    sum += std::ldexp(static_cast<double>(word), exponent);
    exponent += kWordBits;
  }
  return std::sqrt(sum);
}

}  // namespace holdfast
