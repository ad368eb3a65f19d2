#include "model/metrics/baseline.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

namespace holdfast {
namespace {

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

/// The mean of `term(mean)` over the target's positions.
template <class Term>
double mean_over_places(std::span<const double> sums, double weight, const Term& term) {
  double total = 0;
  for (const double sum : sums) total += term(sum / weight);
  return sums.empty() ? kUnknown : total / static_cast<double>(sums.size());
}

double entropy_term(double share, double whole) {
  return share > 0 ? -share * std::log(share / whole) : 0;
}

/// The least that a convex `loss` of the error can sum to, with one constant for each group. It
/// halves the interval in which the sum of the loss's `slope` changes its sign.
template <class Loss, class Slope>
double least_loss(const Histogram& targets, const Loss& loss, const Slope& slope) {
  constexpr int kHalvings = 50;
  double total = 0;
  for (std::span<const Histogram::Bin> rest = targets.bins; !rest.empty();) {
    const auto bins = targets.groups(rest.front().group, rest.front().group + 1);
    rest = rest.subspan(bins.size());
    const auto sum_at = [&](double constant, const auto& term) {
      double sum = 0;
      for (const Histogram::Bin& bin : bins)
        sum += bin.weight * term(constant - targets.value_of(bin));
      return sum;
    };
    double low = targets.value_of(bins.front());
    double high = targets.value_of(bins.back());
    for (int halving = 0; halving < kHalvings; ++halving) {
      const double middle = std::midpoint(low, high);
      (sum_at(middle, slope) < 0 ? low : high) = middle;
    }
    total += sum_at(low, loss);
  }
  return total;
}

double constant_huber(const TargetSums& targets, double weight, double delta) {
  const auto slope = [&](double error) { return std::clamp(error, -delta, delta); };
  const auto loss = [&](double error) { return slope(error) * (error - (slope(error) / 2)); };
  return least_loss(targets.spread, loss, slope) / weight;
}

}  // namespace

double constant_loss(const Head& head, const HeadSums& sums) {
  const std::vector<double>& values = sums.targets.values;
  switch (head.loss.type) {
    case LossType::softmax_cross_entropy: {
      const double mass = std::accumulate(values.begin(), values.end(), 0.0) / sums.weight;
      return static_cast<double>(values.size()) *
             mean_over_places(values, sums.weight,
                              [&](double mean) { return entropy_term(mean, mass); });
    }
    case LossType::sigmoid_cross_entropy:
      return mean_over_places(values, sums.weight, [](double mean) {
        return entropy_term(mean, 1) + entropy_term(1 - mean, 1);
      });
    case LossType::mean_squared_error:
      return constant_squared_error(sums.targets, sums.weight);
    case LossType::mean_absolute_error:
      return constant_absolute_error(sums.targets, sums.weight);
    case LossType::huber:
      return constant_huber(sums.targets, sums.weight, head.loss.delta);
    case LossType::ssd:
    case LossType::custom:
      break;
  }
  return kUnknown;
}

double constant_squared_error(const TargetSums& targets, double weight) {
  const double variance =
      (targets.squares / weight) -
      mean_over_places(targets.values, weight, [](double mean) { return mean * mean; });
  return variance < 0 ? 0 : variance;
}

double constant_absolute_error(const TargetSums& targets, double weight) {
  const auto loss = [](double error) { return std::abs(error); };
  const auto slope = [](double error) { return std::copysign(1.0, error); };
  return least_loss(targets.spread, loss, slope) / weight;
}

double constant_accuracy(const Head& head, const HeadSums& sums, std::size_t k) {
  if (!head.picks_class) {
    return mean_over_places(sums.classes.yeses, sums.weight,
                            [](double share) { return std::max(share, 1 - share); });
  }
  std::vector<double> weights = sums.classes.actual;
  if (weights.size() < k) return kUnknown;
  std::ranges::sort(weights, std::greater());
  weights.resize(k);
  return std::accumulate(weights.begin(), weights.end(), 0.0) / sums.weight;
}

}  // namespace holdfast
