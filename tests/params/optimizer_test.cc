#include "core/params/optimizer.h"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "tests/support/floats.h"

namespace holdfast::optimizer_test {
namespace {

using Type = OptimizerSpec::Type;

ParameterLayout two_layers() {
  return {.tensors = {{.name = "a.kernel", .shape = {5, 6}, .offset = 0, .regularized = true},
                      {.name = "a.bias", .shape = {6}, .offset = 32},
                      {.name = "b.kernel", .shape = {6, 8}, .offset = 48, .regularized = true},
                      {.name = "b.bias", .shape = {8}, .offset = 96}},
          .size = 112};
}

Optimizer optimizer_of(const OptimizerSpec& spec, double l2) {
  return {{.model = {.l2 = l2}, .optimizer = spec}, two_layers()};
}

/// The weights after some steps with the same gradient sum, updated `range` floats at a time.
std::vector<float> trained(Optimizer optimizer, std::vector<float> weights,
                           const std::vector<float>& sum, double weight, Step steps,
                           std::size_t range = 112) {
  std::vector<std::vector<float>> state;
  state.reserve(optimizer.slot_count());
  for (std::size_t slot = 0; slot < optimizer.slot_count(); ++slot) {
    optimizer.start(slot, 0, state.emplace_back(weights.size()));
  }
  std::vector<float> next(weights.size());
  for (Step version = 0; version < steps; ++version) {
    optimizer.prepare({.step = version}, {.step = version + 1}, weight);
    for (std::size_t offset = 0; offset < weights.size(); offset += range) {
      const std::size_t count = std::min(range, weights.size() - offset);
      std::vector<std::span<float>> slots(state.begin(), state.end());
      for (std::span<float>& slot : slots) slot = slot.subspan(offset, count);
      optimizer.apply({.offset = offset,
                       .gradient = std::span(sum).subspan(offset, count),
                       .weights = std::span(weights).subspan(offset, count),
                       .next_weights = std::span(next).subspan(offset, count),
                       .slots = slots});
    }
    std::swap(weights, next);
  }
  return weights;
}

/// Where a weight of 1 is after two steps at rate 0.1 with a mean gradient of 2.
float after_two_steps(OptimizerSpec spec) {
  spec.learning_rate = {.initial = 0.1};
  return trained(optimizer_of(spec, 0), std::vector(112, 1.0F), std::vector(112, 8.0F), 4, 2)[0];
}

std::vector<OptimizerSpec> every_rule() {
  return {{.type = Type::sgd},
          {.type = Type::sgd, .momentum = 0.9},
          {.type = Type::sgd, .momentum = 0.9, .nesterov = true},
          {.type = Type::adam},
          {.type = Type::adamw, .weight_decay = 0.1},
          {.type = Type::adagrad},
          {.type = Type::rmsprop},
          {.type = Type::rmsprop, .momentum = 0.5},
          {.type = Type::rowwise_adagrad},
          {.type = Type::ftrl, .initial_accumulator_value = 0}};
}

TEST(Optimizer, FollowsEachRule) {
  const double first = 0.2 / std::sqrt(0.4);
  const double second = 0.2 / std::sqrt(0.76);
  const std::vector<double> expected{1 - 0.2 - 0.2,
                                     1 - 0.2 - 0.38,
                                     1 - 0.38 - 0.542,
                                     1 - 0.1 - 0.1,
                                     ((0.99 - 0.1) * 0.99) - 0.1,
                                     1 - (0.2 / std::sqrt(4.1)) - (0.2 / std::sqrt(8.1)),
                                     1 - first - second,
                                     1 - (1.5 * first) - second};
  for (std::size_t rule = 0; rule < expected.size(); ++rule) {
    EXPECT_NEAR(after_two_steps(every_rule()[rule]), expected[rule], 1e-6) << rule;
  }
}

TEST(Optimizer, KeepsOnlyTheStateThatItNeeds) {
  const std::vector<std::size_t> expected{0, 1, 1, 2, 2, 1, 1, 2, 1, 2};
  for (std::size_t rule = 0; rule < expected.size(); ++rule) {
    EXPECT_EQ(optimizer_of(every_rule()[rule], 0).slot_count(), expected[rule]);
  }
}

TEST(Optimizer, GivesTheSameBytesHoweverTheVectorIsCut) {
  const std::vector<float> weights = random_floats(112, 1);
  const std::vector<float> sum = random_floats(112, 2);
  for (const OptimizerSpec& spec : every_rule()) {
    const Optimizer optimizer = optimizer_of(spec, 0.01);
    const std::vector<float> whole = trained(optimizer, weights, sum, 3, 4);
    for (std::size_t range = 16; range < 112; range += 16) {
      EXPECT_TRUE(same_bytes(trained(optimizer, weights, sum, 3, 4, range), whole)) << range;
    }
  }
}

TEST(Optimizer, GivesEachTensorItsOwnRule) {
  const std::vector<float> weights = random_floats(112, 1);
  const std::vector<float> sum = random_floats(112, 2);
  for (const OptimizerSpec& own : every_rule()) {
    const OptimizerSpec job{.type = Type::adagrad};
    ParameterLayout layout = two_layers();
    layout.tensors[2].optimizer = layout.tensors[3].optimizer = own;
    std::vector<float> expected = trained(optimizer_of(own, 0), weights, sum, 3, 4);
    std::copy_n(trained(optimizer_of(job, 0), weights, sum, 3, 4).begin(), 48, expected.begin());
    EXPECT_TRUE(same_bytes(trained({{.optimizer = job}, layout}, weights, sum, 3, 4), expected));
  }
}

TEST(Optimizer, PenalizesKernelsAndNotBiases) {
  const ParameterLayout layout = two_layers();
  const Optimizer optimizer =
      optimizer_of({.type = Type::sgd, .learning_rate = {.initial = 0.5}}, 0.25);
  const auto weights = trained(optimizer, std::vector(112, 1.0F), std::vector(112, 0.0F), 7, 1);
  for (const Parameter& tensor : layout.tensors) {
    for (std::size_t i = 0; i < element_count(tensor.shape); ++i) {
      EXPECT_EQ(weights[tensor.offset + i], tensor.regularized ? 0.75 : 1) << tensor.name;
    }
  }
}

TEST(Optimizer, LeavesGapsAtZeroEvenInAStepWithoutExamples) {
  const std::vector<float> zeros(112);
  for (const OptimizerSpec& spec : every_rule()) {
    for (const double weight : {0, 5}) {
      EXPECT_TRUE(same_bytes(trained(optimizer_of(spec, 0.01), zeros, zeros, weight, 3), zeros));
    }
  }
}

TEST(Schedule, DecaysExponentially) {
  ScheduleSpec schedule{
      .type = ScheduleSpec::Type::exponential, .initial = 2, .every_steps = 10, .factor = 0.25};
  EXPECT_DOUBLE_EQ(learning_rate_at(schedule, 0), 2);
  EXPECT_DOUBLE_EQ(learning_rate_at(schedule, 5), 1);
  schedule.staircase = true;
  EXPECT_DOUBLE_EQ(learning_rate_at(schedule, 9), 2);
  EXPECT_DOUBLE_EQ(learning_rate_at(schedule, 10), 0.5);
}

TEST(Schedule, WarmsUpFromZeroThenFollowsTheCosineToItsFloor) {
  const ScheduleSpec schedule{.type = ScheduleSpec::Type::cosine,
                              .initial = 2,
                              .warmup_steps = 4,
                              .decay_steps = 10,
                              .alpha = 0.1};
  EXPECT_DOUBLE_EQ(learning_rate_at(schedule, 0), 0);
  EXPECT_DOUBLE_EQ(learning_rate_at(schedule, 1), 0.5);
  EXPECT_DOUBLE_EQ(learning_rate_at(schedule, 4), 2);
  EXPECT_DOUBLE_EQ(learning_rate_at(schedule, 9), 1.1);
  EXPECT_DOUBLE_EQ(learning_rate_at(schedule, 14), 0.2);
  EXPECT_DOUBLE_EQ(learning_rate_at(schedule, 1000), 0.2);
}

}  // namespace
}  // namespace holdfast::optimizer_test
