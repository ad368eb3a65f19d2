#include "core/params/torch_rule.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "core/params/divisor.h"
#include "core/params/versions.h"
#include "tests/support/floats.h"

namespace holdfast::torch_rule_test {
namespace {

using testing::Each;
using testing::ElementsAre;
using Floats = std::vector<float>;
using Type = TorchGroup::Type;

constexpr std::size_t kFloats = 112;
constexpr std::size_t kSecond = 48;

/// Two tensors in one group. The first has a gap after it.
ParameterLayout layout_of(const TorchGroup& group) {
  return {.tensors = {{.name = "a", .shape = {5, 7}, .torch_group = 0},
                      {.name = "b", .shape = {64}, .offset = kSecond, .torch_group = 0}},
          .size = kFloats,
          .torch_groups = {group}};
}

SliceReport slice_of(const GroupValues& values, std::vector<std::uint32_t> unused = {},
                     double weight = 1) {
  return {.examples = 1, .weight = weight, .groups = {values}, .unused = std::move(unused)};
}

/// Updates a flat vector as a server does.
class Training {
 public:
  Training(ParameterLayout layout, const Floats& first, std::size_t block = kFloats,
           Versions::Kept kept = Versions::Kept::last_two)
      : layout_(std::move(layout)),
        versions_(Optimizer(job_, layout_), {.count = layout_.size}, Memory::heap, block,
                  host_math(), kept) {
    versions_.initialize(layout_, job_);
    const Floats fresh = slots();
    versions_.reset(initial_progress(job_.train),
                    [&](std::span<float> weights, std::span<float> state) {
                      std::ranges::copy(first, weights.begin());
                      std::ranges::copy(fresh, state.begin());
                    });
  }

  void update(const Floats& sum, const std::vector<SliceReport>& slices) {
    Progress next = progress();
    advance(next, slices, job_.train, layout_);
    versions_.update(next, divisor_of(progress(), slices, layout_),
                     [&](std::size_t offset, std::size_t count) {
                       return std::span(sum).subspan(offset, count);
                     });
  }

  const Progress& progress() const { return versions_.newest().progress; }
  Floats weights() const { return copy_of(versions_.newest().weights); }
  Floats slots() const { return copy_of(versions_.slots()); }

 private:
  static Floats copy_of(const Payload& payload) {
    return {payload.values().begin(), payload.values().end()};
  }

  /// Its optimizer has two slots, and must play no part.
  Job job_{.optimizer = {.type = OptimizerSpec::Type::adam}};
  ParameterLayout layout_;
  Versions versions_;
};

/// One weight under the formulas of PyTorch's documentation, in doubles.
struct Formulas {
  TorchGroup group;
  double w = 0;
  double count = 0;
  std::optional<double> buffer;
  double mean = 0;
  double square = group.initial_accumulator_value;
  double most_square = 0;

  void update(double gradient, const GroupValues& values) {
    ++count;
    double g = group.maximize ? -gradient : gradient;
    if (group.decoupled_weight_decay) {
      w -= values.lr * values.weight_decay * w;
    } else {
      g += values.weight_decay * w;
    }
    w -= values.lr * step(g, values);
  }

  double step(double g, const GroupValues& values) {
    const double beta = values.momentum;
    const double alpha = values.square_decay;
    if (group.type == Type::sgd) {
      if (beta == 0) return g;
      buffer = buffer ? (beta * *buffer) + ((1 - values.dampening) * g) : g;
      return group.nesterov ? g + (beta * *buffer) : *buffer;
    }
    if (group.type == Type::adagrad) {
      square += g * g;
      return g / (std::sqrt(square) + values.eps) / (1 + ((count - 1) * values.lr_decay));
    }
    square = std::lerp(g * g, square, alpha);
    if (group.type == Type::adam) {
      mean = std::lerp(g, mean, beta);
      most_square = group.amsgrad ? std::max(most_square, square) : square;
      return mean / (1 - std::pow(beta, count)) /
             (std::sqrt(most_square / (1 - std::pow(alpha, count))) + values.eps);
    }
    if (group.centered) mean = std::lerp(g, mean, alpha);
    const double scaled = g / (std::sqrt(square - (mean * mean)) + values.eps);
    if (beta == 0) return scaled;
    buffer = (beta * buffer.value_or(0)) + scaled;
    return *buffer;
  }
};

struct Case {
  TorchGroup group;
  double momentum = 0;
  double dampening = 0;
  std::size_t slots = 0;
  /// Where PyTorch 2.16 takes a weight of 0.75, with the gradients 0.3, -1.7, None, 0.06 and 0.2.
  float in_pytorch = 0;

  GroupValues values() const {
    return {.lr = 0.1,
            .weight_decay = 0.01,
            .momentum = momentum,
            .dampening = dampening,
            .square_decay = 0.6,
            .eps = 0.01,
            .lr_decay = 0.2};
  }
};

std::vector<Case> every_case() {
  return {
      {{.type = Type::sgd}, 0, 0, 0, 0.860760629F},
      {{.type = Type::sgd, .has_momentum = true}, 0.9, 0.3, 1, 0.941698015F},
      {{.type = Type::sgd, .maximize = true, .has_momentum = true, .nesterov = true},
       0.9,
       0,
       1,
       0.334516972F},
      {{.type = Type::adam}, 0.9, 0, 2, 0.78995198F},
      {{.type = Type::adam, .decoupled_weight_decay = true}, 0.9, 0, 2, 0.789028823F},
      {{.type = Type::adam, .maximize = true, .amsgrad = true}, 0.3, 0, 3, 0.734459579F},
      {{.type = Type::adagrad, .initial_accumulator_value = 0.5}, 0, 0, 1, 0.776574612F},
      {{.type = Type::rmsprop}, 0, 0, 1, 0.715981126F},
      {{.type = Type::rmsprop, .has_momentum = true}, 0.9, 0, 2, 0.607798934F},
      {{.type = Type::rmsprop, .centered = true}, 0, 0, 2, 0.705250382F},
      {{.type = Type::rmsprop, .has_momentum = true, .centered = true}, 0.9, 0, 3, 0.550342381F}};
}

/// A schedule whose momentum is 0 in the first update and in a later one.
GroupValues scheduled(const Case& rule, Step version) {
  GroupValues values = rule.values();
  values.lr /= static_cast<double>(version + 1);
  if (version % 4 == 0) values.momentum = 0;
  return values;
}

/// The second tensor is left out of the first two updates, and of a later one.
bool skips_second(Step version) { return version < 2 || version == 6; }

constexpr Step kSteps = 9;
constexpr double kWeight = 3;

Training trained(const Case& rule, std::size_t block, Versions::Kept kept) {
  Training training(layout_of(rule.group), random_floats(kFloats, 100), block, kept);
  for (Step version = 0; version < kSteps; ++version) {
    SliceReport slice = slice_of(scheduled(rule, version), {}, kWeight);
    if (skips_second(version)) slice.unused = {1};
    training.update(random_floats(kFloats, version), {slice});
  }
  return training;
}

TEST(TorchRule, GivesWhatPyTorchDoes) {
  for (const Case& rule : every_case()) {
    Training training(layout_of(rule.group), Floats(kFloats, 0.75F));
    for (const float gradient : {0.3F, -1.7F, 0.0F, 0.06F, 0.2F}) {
      SliceReport slice = slice_of(rule.values());
      if (gradient == 0) slice.unused = {0, 1};
      training.update(Floats(kFloats, gradient), {slice});
    }
    const float tolerance = rule.group.type == Type::sgd ? 0 : 2e-7F;
    EXPECT_THAT(training.weights(), Each(testing::FloatNear(rule.in_pytorch, tolerance)));
    EXPECT_EQ(training.slots().size(), rule.slots * kFloats) << rule.in_pytorch;
  }
}

TEST(TorchRule, FollowsTheFormulasThroughAScheduleAndIdleSteps) {
  for (const Case& rule : every_case()) {
    std::vector<Formulas> expected;
    for (const float first : random_floats(kFloats, 100)) expected.push_back({rule.group, first});
    for (Step version = 0; version < kSteps; ++version) {
      const Floats sum = random_floats(kFloats, version);
      for (std::size_t i = 0; i < (skips_second(version) ? kSecond : kFloats); ++i) {
        expected[i].update(sum[i] / kWeight, scheduled(rule, version));
      }
    }
    const Floats weights = trained(rule, kFloats, Versions::Kept::last_two).weights();
    for (std::size_t i = 0; i < kFloats; ++i) {
      ASSERT_NEAR(weights[i], expected[i].w, 1e-6) << rule.in_pytorch << " at " << i;
    }
  }
}

TEST(TorchRule, GivesTheSameBytesHoweverTheVectorIsCut) {
  for (const Case& rule : every_case()) {
    const Training whole = trained(rule, kFloats, Versions::Kept::last_two);
    for (const std::size_t block : {1, 7, 16, 32, 80}) {
      const Training cut = trained(rule, block, Versions::Kept::newest);
      EXPECT_TRUE(same_bytes(cut.weights(), whole.weights()) &&
                  same_bytes(cut.slots(), whole.slots()))
          << rule.in_pytorch << " in blocks of " << block;
    }
  }
}

TEST(TorchRule, LeavesGapsAtZeroEvenWithoutAnEpsilon) {
  for (const Case& rule : every_case()) {
    GroupValues values = rule.values();
    values.eps = 0;
    Training training(layout_of(rule.group), Floats(kFloats));
    training.update(Floats(kFloats), {slice_of(values)});
    EXPECT_THAT(training.weights(), Each(0));
  }
}

TEST(TorchRule, AMomentumThatHasDecayedToZeroDoesNotStartAgain) {
  const GroupValues values{.lr = 1, .momentum = 0.5, .dampening = 0.5};
  Training training(layout_of({.has_momentum = true}), Floats(kFloats, -1));
  for (const float gradient : {-std::numeric_limits<float>::min(), -0.0F, 4.0F}) {
    training.update(Floats(kFloats, gradient), {slice_of(values)});
  }
  EXPECT_THAT(training.weights(), Each(-3));
}

TEST(TorchRule, PassesOverOnlyWhatNoSliceWithExamplesUsed) {
  const GroupValues values{.lr = 1};
  Training training(layout_of({}), Floats(kFloats));
  const Floats sum(kFloats, 2);
  training.update(sum, {slice_of(values, {0}), slice_of(values, {1})});
  EXPECT_THAT(training.weights(), Each(-1));
  EXPECT_TRUE(training.progress().idle_steps.empty());

  training.update(sum, {SliceReport(), slice_of(values, {0, 1}), slice_of({.lr = 9}, {1})});
  EXPECT_EQ(training.weights().front(), -2);
  EXPECT_EQ(training.weights().back(), -1);
  EXPECT_THAT(training.progress().idle_steps, ElementsAre(0, 1));

  const Floats before = training.weights();
  training.update(sum, {slice_of(values, {}, 0)});
  training.update(sum, {SliceReport()});
  EXPECT_EQ(training.weights(), before);
  EXPECT_THAT(training.progress().idle_steps, ElementsAre(2, 3));
}

TEST(TorchRule, EachGroupHasItsOwnRuleAndValues) {
  const Case adagrad = every_case().at(6);
  const Case amsgrad = every_case().at(5);
  ParameterLayout layout = layout_of(amsgrad.group);
  layout.torch_groups.push_back(adagrad.group);
  layout.tensors[0].torch_group = 1;
  Training training(layout, Floats(kFloats, 0.75F));
  SliceReport slice = slice_of(amsgrad.values());
  slice.groups.push_back(adagrad.values());
  for (const float gradient : {0.3F, -1.7F, 0.06F, 0.2F})
    training.update(Floats(kFloats, gradient), {slice});
  EXPECT_NEAR(training.weights().front(), adagrad.in_pytorch, 2e-7);
  EXPECT_NEAR(training.weights().back(), amsgrad.in_pytorch, 2e-7);
}

TEST(TorchRule, ABufferMovesByTheMeanChangeAndACountByAWholeOne) {
  const ParameterLayout layout{
      .tensors =
          {{.name = "mean", .shape = {4}, .is_statistic = true},
           {.name = "none", .shape = {0}, .offset = 16, .torch_group = 0},
           {.name = "count", .shape = {2}, .offset = 16, .is_statistic = true, .dtype = "I64"}},
      .size = 32,
      .torch_groups = {{.maximize = true}}};
  Floats first{2, 0, -0.0F, std::numeric_limits<float>::denorm_min()};
  Floats sum{20.5, -41, -0.0F, 0};
  first.resize(32, 7);
  sum.resize(32);
  sum[16] = -40;
  sum[17] = -12;
  Training training(layout, first);
  training.update(sum, {slice_of({.lr = 0.1, .weight_decay = 0.5}, {}, 41)});
  Floats expected = first;
  expected[0] = 1.5;
  expected[1] = 1;
  expected[16] = 8;
  EXPECT_TRUE(same_bytes(training.weights(), expected));
  EXPECT_TRUE(training.slots().empty());
}

TEST(TorchRule, AnEpochsRemainderIsNotDamped) {
  const SliceReport slice{.request = {.from = {.taken = 5000}}, .examples = 4, .weight = 8};
  EXPECT_EQ(divisor_of({.batch_size = 1024}, {&slice, 1}, layout_of({})), 8);
}

TEST(TorchRule, OtherLayoutsCountNoIdleSteps) {
  ParameterLayout layout = layout_of({});
  layout.torch_groups.clear();
  Training training(layout, Floats(kFloats));
  training.update({}, {SliceReport()});
  EXPECT_TRUE(training.progress().idle_steps.empty());
}

}  // namespace
}  // namespace holdfast::torch_rule_test
