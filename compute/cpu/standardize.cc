#include "compute/cpu/kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/base/error.h"
#include "core/math/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/standardize.cc"
#include <hwy/foreach_target.h>

#include "core/math/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace holdfast::HWY_NAMESPACE {
namespace {

/// A matrix with few columns would leave most of each vector empty. So it is read in bands of
/// several rows, against per-column values that are repeated as often.
class Bands {
 public:
  explicit Bands(ConstMatrix matrix) : columns_(matrix.columns()), size_(matrix.values().size()) {
    const std::size_t whole_vectors = std::lcm(columns_, hn::Lanes(Floats()));
    width_ = columns_ >= kLeastWidth ? columns_ : hwy::RoundUpTo(kLeastWidth, whole_vectors);
  }

  /// `value(column)` for each place in a band.
  template <class Value>
  std::vector<float> repeat(const Value& value) const {
    std::vector<float> band(width_);
    for (std::size_t column = 0; column < columns_; ++column) {
      band[column] = static_cast<float>(value(column));
    }
    for (std::size_t place = columns_; place < width_; ++place)
      band[place] = band[place - columns_];
    return band;
  }
  std::vector<float> repeat_all(std::span<const float> values) const {
    return repeat([&](std::size_t column) { return values[column]; });
  }

  /// Calls `body(at, start)` for each vector: it is `at` a place in the band that begins at
  /// `start`.
  template <class Body>
  HWY_INLINE void for_each(const Body& body) const {
    for_each_between(0, size_, body);
  }

  /// The sum in each column, of each of the terms that `terms(at, start, add)` hands to
  /// `add(number, term)`.
  template <std::size_t Count, class Terms>
  HWY_INLINE std::array<std::vector<double>, Count> sum(const Terms& terms) const {
    std::array<std::vector<double>, Count> totals;
    totals.fill(std::vector<double>(columns_));
    std::vector<float> memory(Count * width_);
    const Matrix partial(memory, width_);
    for (std::size_t first = 0; first < size_; first += kBandsInFloats * width_) {
      const std::size_t end = std::min(size_, first + (kBandsInFloats * width_));
      for_each_between(first, end, [&](auto at, std::size_t start) HWY_ATTR {
        terms(at, start, [&](std::size_t number, Vector term) HWY_ATTR {
          at.store(hn::Add(at.load(partial.row(number)), term), partial.row(number));
        });
      });
      for (std::size_t number = 0; number < Count; ++number) {
        drain(partial.row(number), totals[number]);
      }
    }
    return totals;
  }

 private:
  static constexpr std::size_t kLeastWidth = 128;
  /// This many bands are added as floats, and those sums as doubles.
  static constexpr std::size_t kBandsInFloats = 256;

  template <class Body>
  HWY_INLINE void for_each_between(std::size_t first, std::size_t end, const Body& body) const {
    for (std::size_t start = first; start < end; start += width_) {
      for_each_vector(std::min(width_, end - start), [&](auto at) HWY_ATTR { body(at, start); });
    }
  }

  void drain(std::span<float> band, std::span<double> totals) const {
    for (std::size_t row = 0; row < width_; row += columns_) {
      for (std::size_t column = 0; column < columns_; ++column)
        totals[column] += band[row + column];
    }
    std::ranges::fill(band, 0.0F);
  }

  std::size_t columns_;
  std::size_t size_;
  std::size_t width_;
};

double inverse_deviation(const StandardizeOp& step, std::size_t column) {
  // In async mode a very stale update can take a moving variance below zero for a while.
  return 1 / std::sqrt(std::max(step.variance[column], 0.0F) + step.epsilon);
}

double slope(const StandardizeOp& step, std::size_t column) {
  return step.gamma[column] * inverse_deviation(step, column);
}

// Two passes, because the mean of the squares less the square of the mean would cancel.
void moments_loop(ConstMatrix x, std::span<float> mean, std::span<float> variance) {
  const Bands bands(x);
  const std::span<const float> values = x.values();
  const auto average = [rows = std::max<std::size_t>(x.rows(), 1)](double sum) {
    return static_cast<float>(sum / static_cast<double>(rows));
  };
  const auto sums = bands.sum<1>([=](auto at, std::size_t start, const auto& add) HWY_ATTR {
    fetch_ahead_of(values.data() + start + at.index);
    add(0, at.load(values.subspan(start)));
  });
  std::ranges::transform(sums[0], mean.begin(), average);

  const std::vector<float> means = bands.repeat_all(mean);
  const auto squares = bands.sum<1>([&](auto at, std::size_t start, const auto& add) HWY_ATTR {
    const Vector distance = hn::Sub(at.load(values.subspan(start)), at.load(means));
    add(0, hn::Mul(distance, distance));
  });
  std::ranges::transform(squares[0], variance.begin(), average);
}

void standardize_loop(const StandardizeOp& step, ConstMatrix x, Matrix y) {
  const Bands bands(x);
  const std::vector<float> means = bands.repeat_all(step.mean);
  const std::vector<float> slopes = bands.repeat([&](std::size_t at) { return slope(step, at); });
  const std::vector<float> betas = bands.repeat_all(step.beta);
  bands.for_each([&](auto at, std::size_t start) HWY_ATTR {
    const Vector distance = hn::Sub(at.load(x.values().subspan(start)), at.load(means));
    at.store(hn::MulAdd(distance, at.load(slopes), at.load(betas)), y.values().subspan(start));
  });
}

void gradient_loop(const StandardizeOp& step, Matrix gradient) {
  const Bands bands(gradient);
  const std::vector<float> slopes = bands.repeat([&](std::size_t at) { return slope(step, at); });
  bands.for_each([&](auto at, std::size_t start) HWY_ATTR {
    const std::span<float> band = gradient.values().subspan(start);
    at.store(hn::Mul(at.load(band), at.load(slopes)), band);
  });
}

void tensor_gradients_loop(const StandardizeOp& step, ConstMatrix x, ConstMatrix gradient,
                           std::span<float> gamma_gradient, std::span<float> beta_gradient) {
  const Bands bands(x);
  const std::vector<float> means = bands.repeat_all(step.mean);
  const auto sums = bands.sum<2>([&](auto at, std::size_t start, const auto& add) HWY_ATTR {
    const Vector distance = hn::Sub(at.load(x.values().subspan(start)), at.load(means));
    fetch_ahead_of(x.values().data() + start + at.index);
    fetch_ahead_of(gradient.values().data() + start + at.index);
    const Vector each = at.load(gradient.values().subspan(start));
    add(0, hn::Mul(each, distance));
    add(1, each);
  });
  for (std::size_t column = 0; column < x.columns(); ++column) {
    gamma_gradient[column] = static_cast<float>(sums[0][column] * inverse_deviation(step, column));
    beta_gradient[column] = static_cast<float>(sums[1][column]);
  }
}

// Moving all values alike, or spreading them, changes no result, so the gradient loses those parts.
void batch_gradient_loop(const StandardizeOp& step, ConstMatrix x,
                         std::span<const float> gamma_gradient,
                         std::span<const float> beta_gradient, Matrix gradient) {
  const Bands bands(x);
  const auto rows = static_cast<double>(x.rows());
  const std::vector<float> means = bands.repeat_all(step.mean);
  const std::vector<float> slopes = bands.repeat([&](std::size_t at) { return slope(step, at); });
  const std::vector<float> shifts =
      bands.repeat([&](std::size_t at) { return beta_gradient[at] / rows; });
  const std::vector<float> spreads = bands.repeat(
      [&](std::size_t at) { return gamma_gradient[at] * inverse_deviation(step, at) / rows; });
  bands.for_each([&](auto at, std::size_t start) HWY_ATTR {
    const std::span<float> band = gradient.values().subspan(start);
    const Vector distance = hn::Sub(at.load(x.values().subspan(start)), at.load(means));
    const Vector lost = hn::MulAdd(distance, at.load(spreads), at.load(shifts));
    at.store(hn::Mul(hn::Sub(at.load(band), lost), at.load(slopes)), band);
  });
}

}  // namespace
}  // namespace holdfast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace holdfast {
namespace {

template <class... Spans>
void expect_columns(ConstMatrix x, Spans... spans) {
  expect(((spans.size() == x.columns()) && ...), "there is a value for each column");
}

void expect_fit(const StandardizeOp& step, ConstMatrix x, ConstMatrix y) {
  expect(same_shape(x, y), "standardizing keeps the shape");
  expect_columns(x, step.mean, step.variance, step.gamma, step.beta);
}

}  // namespace

HWY_EXPORT(moments_loop);
HWY_EXPORT(standardize_loop);
HWY_EXPORT(gradient_loop);
HWY_EXPORT(tensor_gradients_loop);
HWY_EXPORT(batch_gradient_loop);

void moments(ConstMatrix x, std::span<float> mean, std::span<float> variance) {
  expect_columns(x, mean, variance);
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(moments_loop)(x, mean, variance);
}

void standardize(const StandardizeOp& step, ConstMatrix x, Matrix y) {
  expect_fit(step, x, y);
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(standardize_loop)(step, x, y);
}

void standardize_gradient(const StandardizeOp& step, Matrix gradient) {
  expect_fit(step, gradient, gradient);
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(gradient_loop)(step, gradient);
}

void standardize_tensor_gradients(const StandardizeOp& step, ConstMatrix x, ConstMatrix gradient,
                                  std::span<float> gamma_gradient, std::span<float> beta_gradient) {
  expect_fit(step, x, gradient);
  expect_columns(x, gamma_gradient, beta_gradient);
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(tensor_gradients_loop)(step, x, gradient, gamma_gradient, beta_gradient);
}

void standardize_batch_gradient(const StandardizeOp& step, ConstMatrix x,
                                std::span<const float> gamma_gradient,
                                std::span<const float> beta_gradient, Matrix gradient) {
  expect_fit(step, x, gradient);
  expect_columns(x, gamma_gradient, beta_gradient);
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(batch_gradient_loop)(step, x, gamma_gradient, beta_gradient, gradient);
}

}  // namespace holdfast
#endif
