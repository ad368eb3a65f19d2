#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <Eigen/Core>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>

#include "compute/cpu/cpu_device.h"
#include "core/math/update.h"
#include "core/math/vector.h"
#include "tests/support/floats.h"

namespace holdfast::kernels_test {
namespace {

using Array = Eigen::ArrayXd;
using Floats = std::vector<float>;

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

Array widen(std::span<const float> values) {
  Array array(values.size());
  std::ranges::copy(values, array.data());
  return array;
}

/// Relative to the expected value where that exceeds 1.
void expect_close(std::span<const float> actual, const Array& expected, double tolerance = 1e-6) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    ASSERT_NEAR(actual[i], expected[i], tolerance * std::max(1.0, std::abs(expected[i]))) << i;
  }
}

const std::map<Nonlinearity, double (*)(double)>& definitions() {
  using enum Nonlinearity;
  static const std::map<Nonlinearity, double (*)(double)> all{
      {identity, [](double x) { return x; }},
      {relu, [](double x) { return std::max(x, 0.0); }},
      {leaky_relu, [](double x) { return std::max(x, 0.2 * x); }},
      {elu, [](double x) { return x > 0 ? x : std::expm1(x); }},
      {selu, [](double x) { return 1.05070098 * (x > 0 ? x : 1.67326324 * std::expm1(x)); }},
      {gelu, [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
      {silu, [](double x) { return x / (1 + std::exp(-x)); }},
      {sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }},
      {tanh, [](double x) { return std::tanh(x); }},
      {softplus, [](double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }}};
  return all;
}

/// Runs each test with each instruction set that this processor has.
class Kernels : public testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  Floats activated(Nonlinearity function, std::span<const float> x) {
    Floats y(x.size());
    device_->activate({.function = function, .x = {x, x.size()}, .y = {y, y.size()}});
    return y;
  }

  std::unique_ptr<Device> device_ = make_cpu_device(1);
};

INSTANTIATE_TEST_SUITE_P(Targets, Kernels, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

TEST_P(Kernels, NameTheirInstructionSet) {
  EXPECT_THAT(cpu_kind(), testing::EndsWith(std::string("/") + hwy::TargetName(GetParam())));
}

TEST_P(Kernels, ActivationsAndTheirGradientsMatchTheDefinitions) {
  constexpr std::size_t kRows = 5;
  constexpr std::size_t kColumns = 37;
  const Floats x = random_floats(kRows * kColumns, 1, 4);
  const Floats bias = random_floats(kColumns, 2);
  const Array sum = widen(x) + widen(bias).replicate(kRows, 1);
  for (const auto& [function, definition] : definitions()) {
    SCOPED_TRACE(static_cast<int>(function));
    Floats y(x.size());
    const ActivationOp step{
        .function = function, .x = {x, kColumns}, .bias = bias, .y = {y, kColumns}};
    device_->activate(step);
    expect_close(y, sum.unaryExpr(definition));

    Floats gradient = random_floats(x.size(), 3);
    const Array expected =
        widen(gradient) *
        ((sum + 1e-6).unaryExpr(definition) - (sum - 1e-6).unaryExpr(definition)) / 2e-6;
    Floats bias_gradient(kColumns, kNaN);
    device_->activation_gradient(step, {gradient, kColumns}, bias_gradient);
    expect_close(gradient, expected);
    expect_close(bias_gradient, expected.reshaped(kColumns, kRows).rowwise().sum(), 2e-6);
  }
}

TEST_P(Kernels, ActivationsHoldAtTheExtremesAndKeepNaN) {
  const Floats x{0, 1e-20F, -1e-20F, 20, -20, 90, -90, 200, -200, 1e30F, -1e30F};
  for (const auto& [function, definition] : definitions()) {
    SCOPED_TRACE(static_cast<int>(function));
    expect_close(activated(function, x), widen(x).unaryExpr(definition));
    EXPECT_TRUE(std::isnan(activated(function, Floats{kNaN})[0]));
  }
}

TEST_P(Kernels, ActivationsRoundAlikeInABodyAndInATail) {
  const Floats x = random_floats(64, 1, 4);
  for (const auto& [function, definition] : definitions()) {
    const Floats whole = activated(function, x);
    for (std::size_t cut = 1; cut < x.size(); ++cut) {
      EXPECT_TRUE(same_bytes(activated(function, std::span(x).subspan(cut)),
                             std::span(whole).subspan(cut)));
    }
  }
}

TEST_P(Kernels, SoftmaxAndItsGradientMatchEigen) {
  for (const float level : {0.0F, -5000.0F, 5000.0F}) {
    Floats x = random_floats(21, 1, 5);
    for (float& value : x) value += level;
    const Array powers = (widen(x) - level).exp();
    const Array p = powers / powers.sum();
    Floats y(x.size());
    device_->softmax({x, x.size()}, {y, y.size()});
    expect_close(y, p);

    Floats gradient = random_floats(x.size(), 2);
    const Array expected = p * (widen(gradient) - (p * widen(gradient)).sum());
    device_->softmax_gradient({y, y.size()}, {gradient, y.size()});
    expect_close(gradient, expected);
  }
}

TEST_P(Kernels, CriteriaMatchEigen) {
  for (const std::size_t count : {3, 32, 2500}) {
    const Floats output = random_floats(count, 1, 30);
    Floats target = random_floats(count, 2);
    for (float& value : target) value = std::abs(value);
    const Array z = widen(output);
    const Array t = widen(target);
    const auto check = [&](Criterion criterion, const Array& terms, const Array& by_output,
                           const Array& by_target) {
      Floats output_gradient(count);
      Floats target_gradient(count);
      device_->score({.criterion = criterion,
                      .output = {output, count},
                      .target = {target, count},
                      .scale = 0.5,
                      .output_gradient = output_gradient,
                      .target_gradient = target_gradient,
                      .delta = 10});
      EXPECT_NEAR(device_->loss(), terms.sum() / 2, 1e-6 * terms.sum());
      expect_close(output_gradient, by_output / 2, 1e-5);
      expect_close(target_gradient, by_target / 2, 1e-5);
    };
    const Array surprise = std::log(z.exp().sum()) - z;
    check(Criterion::softmax_cross_entropy, t * surprise, (-surprise).exp() * t.sum() - t,
          surprise);
    check(Criterion::sigmoid_cross_entropy, z.exp().log1p() - z * t, 1 / (1 + (-z).exp()) - t, -z);
    check(Criterion::squared_error, (z - t).square(), 2 * (z - t), 2 * (t - z));
    check(Criterion::absolute_error, (z - t).abs(), (z - t).sign(), (t - z).sign());
    const Array slope = (z - t).max(-10).min(10);
    check(Criterion::huber, slope * (z - t - slope / 2), slope, -slope);
  }
}

TEST_P(Kernels, ALossOfNaNIsNaN) {
  Floats output(20, 1);
  output[7] = kNaN;
  const Floats target(20, 0);
  for (const Criterion criterion :
       {Criterion::softmax_cross_entropy, Criterion::sigmoid_cross_entropy,
        Criterion::squared_error, Criterion::absolute_error, Criterion::huber}) {
    device_->score({.criterion = criterion, .output = {output, 10}, .target = {target, 10}});
    EXPECT_TRUE(std::isnan(device_->loss()));
  }
}

TEST_P(Kernels, AddWorksInPlaceAtAnyLengthAndAlignment) {
  for (std::size_t count = 0; count < 40; ++count) {
    const Floats a = random_floats(count, 1);
    const Floats b = random_floats(count, 2);
    ShiftedFloats sum(a, count % 7);
    add(sum.values(), b, sum.values());
    for (std::size_t i = 0; i < count; ++i) EXPECT_EQ(sum.values()[i], a[i] + b[i]);
  }
}

TEST_P(Kernels, AllFiniteFindsOneBadValueAnywhere) {
  Floats values(37, std::numeric_limits<float>::max());
  EXPECT_TRUE(all_finite(values));
  EXPECT_TRUE(all_finite({}));
  for (float& value : values) {
    for (const float bad : {kNaN, kInfinity, -kInfinity}) {
      value = bad;
      EXPECT_FALSE(all_finite(values));
    }
    value = -1;
  }
}

TEST_P(Kernels, SquaresAreAddedInOneOrderOnEveryInstructionSet) {
  for (const std::size_t width : {1, 5, 32, 77}) {
    const Floats values = random_floats((2 * width) + 1, 1, 1e30);
    std::vector<double> sums((values.size() + width - 1) / width);
    sums_of_squares(values, width, sums);
    for (std::size_t part = 0; part < sums.size(); ++part) {
      std::array<double, 32> lanes{};
      for (std::size_t i = 0; i < width && (part * width) + i < values.size(); ++i) {
        const double value = values[(part * width) + i];
        lanes[i % lanes.size()] += value * value;
      }
      for (std::size_t half = lanes.size() / 2; half > 0; half /= 2) {
        for (std::size_t lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
      }
      EXPECT_EQ(sums[part], lanes[0]) << width;
    }
  }
}

TEST_P(Kernels, ClampingKeepsANan) {
  Floats values{-6, -1, 0.5, kInfinity, kNaN};
  scale_and_clamp(values, 0.5, 1, values);
  EXPECT_THAT(values, testing::ElementsAre(-1, -0.5, 0.25, 1, testing::IsNan()));
}

Floats dropped_ones(std::size_t count, double rate, std::uint64_t seed) {
  Floats values(count, 1);
  dropout(values, rate, RandomKey(seed), values);
  return values;
}

TEST_P(Kernels, DropoutDropsAtItsRateAndScalesTheRest) {
  constexpr std::size_t kCount = 100'003;
  for (const double rate : {0.0, 0.01, 0.2, 0.5, 0.9}) {
    const Floats values = dropped_ones(kCount, rate, 1);
    const auto dropped = std::ranges::count(values, 0.0F);
    EXPECT_NEAR(dropped, rate * kCount, 4 * std::sqrt(rate * (1 - rate) * kCount));
    EXPECT_EQ(dropped + std::ranges::count(values, static_cast<float>(1 / (1 - rate))), kCount);
  }
}

TEST_P(Kernels, DropoutIsUnrelatedBetweenKeysAndNeighbours) {
  constexpr std::size_t kCount = 1 << 16;
  const Floats first = dropped_ones(kCount + 4096, 0.5, 1);
  const auto agreement = [&](std::span<const float> other) {
    double equal = 0;
    for (std::size_t i = 0; i < kCount; ++i) equal += first[i] == other[i] ? 1 : 0;
    return equal / kCount;
  };
  const double four_deviations = 2 / std::sqrt(kCount);
  EXPECT_NEAR(agreement(dropped_ones(kCount, 0.5, 2)), 0.5, four_deviations);
  for (const std::size_t lag : {1, 2, 3, 16, 512, 784, 4096}) {
    EXPECT_NEAR(agreement(std::span(first).subspan(lag)), 0.5, four_deviations) << lag;
  }
}

TEST_P(Kernels, DropoutDropsTheSameOnEveryInstructionSet) {
  const Floats here = dropped_ones(101, 0.3, 1);
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_TRUE(same_bytes(here, std::span<const float>(dropped_ones(200, 0.3, 1)).first(101)));
}

/// Random weights and state, to be updated in parts.
struct UpdateCase {
  static constexpr std::size_t kCount = 53;

  Floats sum = random_floats(kCount, 1, 8);
  Floats w = random_floats(kCount, 2);
  Floats m = random_floats(kCount, 3);
  Floats v = Floats(kCount, 0.3F);

  void update(const UpdateRule& rule, std::size_t first, std::size_t count) {
    const auto part = [&](Floats& values) { return std::span(values).subspan(first, count); };
    update_weights(rule, {part(sum), part(w), part(w), part(m), part(v)});
  }
};

TEST_P(Kernels, UpdatesMatchEigenHoweverTheyAreCut) {
  using enum UpdateRule::Kind;
  const UpdateCase before;
  const Array w = widen(before.w);
  const Array m = widen(before.m);
  const Array v = widen(before.v);
  const Array g = widen(before.sum) / 8 + 0.02 * w;
  const Array rooted = 0.1 * g / (0.75 * v + 0.25 * g.square() + 0.01).sqrt();
  const std::map<UpdateRule::Kind, Array> changes{
      {sgd, 0.1 * g},
      {momentum, 0.1 * g - 0.9 * m},
      {nesterov, 0.1 * g - 0.9 * (0.9 * m - 0.1 * g)},
      {adam, 0.1 * (0.8 * m + 0.2 * g) / ((0.75 * v + 0.25 * g.square()).sqrt() + 0.01)},
      {adagrad, 0.1 * g / (v + g.square() + 0.01).sqrt()},
      {rmsprop, rooted},
      {rmsprop_momentum, 0.9 * m + rooted}};
  for (const auto& [kind, change] : changes) {
    SCOPED_TRACE(static_cast<int>(kind));
    const UpdateRule rule{.kind = kind,
                          .gradient_scale = 0.125F,
                          .penalty = 0.02F,
                          .shrink = 0.03F,
                          .rate = 0.1F,
                          .momentum = 0.9F,
                          .one_minus_beta_1 = 0.2F,
                          .one_minus_square_decay = 0.25F,
                          .epsilon = 0.01F};
    UpdateCase whole;
    whole.update(rule, 0, UpdateCase::kCount);
    expect_close(whole.w, 0.97 * w - change);
    for (std::size_t cut = 0; cut < UpdateCase::kCount; ++cut) {
      UpdateCase parts;
      parts.update(rule, cut, UpdateCase::kCount - cut);
      parts.update(rule, 0, cut);
      EXPECT_TRUE(same_bytes(parts.w, whole.w) && same_bytes(parts.m, whole.m) &&
                  same_bytes(parts.v, whole.v))
          << cut;
    }
  }
}

/// Widths that need every mixture of long and short vectors.
constexpr std::array<std::size_t, 7> kWidths{1, 3, 4, 8, 15, 16, 45};

TEST_P(Kernels, GatherAndScatterWeighRowsAndLeaveOtherColumns) {
  const std::vector<std::uint32_t> lengths{2, 0, 1, 3};
  const std::vector<std::uint32_t> places{2, 0, 1, 2, 2, 0};
  const Floats weights{1, 3, 5, 1, 2, 1};
  const Bags bags{.lengths = lengths, .places = places, .weights = weights, .is_mean = true};
  // Of each row in each bag.
  constexpr std::array<std::array<double, 3>, 4> kShares{
      {{0.75, 0, 0.25}, {0, 0, 0}, {0, 1, 0}, {0.25, 0, 0.75}}};
  for (const std::size_t width : kWidths) {
    const std::size_t columns = (2 * width) + 2;
    const Floats table = random_floats(3 * width, 1);
    const Floats gradient = random_floats(2 * columns, 2);
    Floats y = gradient;
    Floats table_gradient = table;
    Array expected_y = widen(y);
    Array expected_gradient = widen(table);
    for (std::size_t bag = 0; bag < 4; ++bag) {
      const std::size_t at = (bag / 2 * columns) + 1 + (bag % 2 * width);
      expected_y.segment(at, width) = 0;
      for (std::size_t row = 0; row < 3; ++row) {
        const double share = kShares.at(bag).at(row);
        expected_y.segment(at, width) += share * widen(table).segment(row * width, width);
        expected_gradient.segment(row * width, width) += share * widen(gradient).segment(at, width);
      }
    }
    device_->gather({table, width}, bags, 1, {y, columns});
    expect_close(y, expected_y);
    device_->scatter({gradient, columns}, bags, 1, {table_gradient, width});
    expect_close(table_gradient, expected_gradient);
  }
}

TEST_P(Kernels, PairsAndTheirGradientsMatchTheDefinitions) {
  for (const std::size_t count : {2U, 17U, 35U}) {
    for (const std::size_t width : kWidths) {
      const std::size_t pairs = count * (count - 1) / 2;
      const Floats x = random_floats(2 * count * width, 1, 0.5);
      const Array wide = widen(x);
      const Floats dots_gradient = random_floats(2 * pairs, 2);
      const Floats sums_gradient = random_floats(2, 3);
      Array dots(2 * pairs);
      Array through_dots = Array::Zero(x.size());
      Array through_sums = Array::Zero(x.size());
      for (std::size_t i = 0, pair = 0; i < 2 * count; ++i) {
        for (std::size_t j = i - (i % count); j < i; ++j, ++pair) {
          dots[pair] = (wide.segment(i * width, width) * wide.segment(j * width, width)).sum();
          for (const auto& [to, from] : {std::pair(i, j), std::pair(j, i)}) {
            const Array other = wide.segment(from * width, width);
            through_dots.segment(to * width, width) += dots_gradient[pair] * other;
            through_sums.segment(to * width, width) += sums_gradient[i / count] * other;
          }
        }
      }
      const Vectors vectors{.x = {x, count * width}, .width = width};
      Floats y(2 * pairs, kNaN);
      device_->pair_dots(vectors, {y, pairs});
      expect_close(y, dots, 1e-5);
      y.assign(2, kNaN);
      device_->pair_sum(vectors, {y, 1});
      expect_close(y, dots.reshaped(pairs, 2).colwise().sum().transpose(), 1e-5);
      y.assign(x.size(), kNaN);
      device_->pair_dots_gradient(vectors, {dots_gradient, pairs}, {y, count * width});
      expect_close(y, through_dots, 1e-5);
      device_->pair_sum_gradient(vectors, {sums_gradient, 1}, {y, count * width});
      expect_close(y, through_sums, 1e-5);
    }
  }
}

TEST_P(Kernels, DeadMomentsNeverBecomeDenormalAndTheCallerKeepsItsOwn) {
  UpdateCase dead;
  std::ranges::fill(dead.sum, 0.0F);
  for (int step = 0; step < 200; ++step) {
    dead.update({.kind = UpdateRule::Kind::adam,
                 .one_minus_beta_1 = 0.5F,
                 .one_minus_square_decay = 0.5F,
                 .epsilon = 1},
                0, UpdateCase::kCount);
    for (const float moment : dead.m) ASSERT_NE(std::fpclassify(moment), FP_SUBNORMAL);
  }
  const volatile float least = std::numeric_limits<float>::min();
  EXPECT_GT(least / 2, 0);
}

}  // namespace
}  // namespace holdfast::kernels_test
