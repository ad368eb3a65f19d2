#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "model/model.h"
#include "tests/model/sample_jobs.h"
#include "tests/support/floats.h"

namespace holdfast::trainable_test {
namespace {

constexpr std::string_view kSoftmaxLoss = R"(type = "softmax_cross_entropy", target = "label")";
constexpr std::string_view kSquaredLoss = R"(type = "mean_squared_error", target = "y")";

/// Every type of layer. `a` has four readers, and `sum` reads it twice.
constexpr std::string_view kBranches = R"(
  { type = "dense", name = "a", input = "grid", units = 4, activation = "tanh" },
  { type = "dense", name = "b", units = 4, use_bias = false },
  { type = "dropout", name = "drop", rate = 0.4 },
  { type = "add", name = "sum", input = ["a", "drop", "a"] },
  { type = "activation", name = "gate", activation = "sigmoid" },
  { type = "concat", input = ["gate", "grid", "a"] },
  { type = "flatten", name = "flat" },
  { type = "concat", input = ["scalar", "flat", "flag"] },
  { type = "dense", units = 3 })";

struct Slice {
  explicit Slice(const Job& job, std::size_t examples = 5)
      : layout(describe_model(job).layout),
        model(make_trainable(job)),
        batch(random_batch(job, examples, 1)),
        weights(random_weights(layout, 2)),
        gradient(layout.size, std::numeric_limits<float>::quiet_NaN()) {
    loss = model->compute(batch, noise, weights, {}, gradient);
  }

  double loss_with(std::size_t index, float weight) const {
    std::vector<float> moved = weights;
    moved[index] = weight;
    std::vector<float> unused(layout.size);
    return model->compute(batch, noise, moved, {}, unused).loss;
  }

  ParameterLayout layout;
  std::unique_ptr<Trainable> model;
  Batch batch;
  RandomKey noise{3};
  std::vector<float> weights;
  std::vector<float> gradient;
  SliceLoss loss;
};

double norm_of(const std::vector<float>& values) {
  double sum = 0;
  for (const double value : values) sum += value * value;
  return std::sqrt(sum);
}

/// The gaps are included: their slope is zero.
void expect_finite_differences(std::string_view layers, std::string_view loss) {
  SCOPED_TRACE(fmt::format("{}\n{}", layers, loss));
  const Slice slice(sample_job(layers, loss));
  const double norm = norm_of(slice.gradient);
  ASSERT_GT(norm, 0.05);
  constexpr float kStep = 1.0F / 512;
  for (std::size_t i = 0; i < slice.weights.size(); ++i) {
    const float weight = slice.weights[i];
    const double rise = slice.loss_with(i, weight + kStep) - slice.loss_with(i, weight - kStep);
    ASSERT_NEAR(slice.gradient[i], rise / (2 * kStep), 1e-3 * norm) << "weight " << i;
  }
}

TEST(Gradients, OfAWeightedListOfLosses) {
  constexpr std::string_view kHeads = R"(
    { type = "dense", name = "shared", input = "x", units = 3, activation = "tanh" },
    { type = "dense", name = "class", units = 3, activation = "softmax" },
    { type = "dense", name = "value", input = "shared", units = 3 })";
  const std::string first = fmt::format(R"({}, input = "class")", kSoftmaxLoss);
  const auto losses = [&](double weight) {
    return fmt::format(
        R"({0} }}, {{ {1}, weight = {2} }}, {{ {1}, input = "shared", weight = {2} }},
                          {{ type = "mean_squared_error", target = "shared", weight = {2})",
        first, kSquaredLoss, weight);
  };
  expect_finite_differences(kHeads, losses(0.25));
  const auto loss_at = [&](double weight) {
    return Slice(sample_job(kHeads, losses(weight))).loss.loss;
  };
  EXPECT_GT(loss_at(1), loss_at(0) + 1);
  EXPECT_NEAR(loss_at(3) - loss_at(0), 3 * (loss_at(1) - loss_at(0)), 1e-4);
}

TEST(Gradients, AreFinalFromWhereThePausedPassSays) {
  const Slice slice(sample_job(kBranches, kSoftmaxLoss));
  std::vector<float> gradient(slice.layout.size, 7);
  slice.model->start(slice.batch, slice.noise, slice.weights, {}, gradient);
  std::size_t pauses = 0;
  for (std::size_t from = gradient.size(); from > 0; ++pauses) {
    from = slice.model->backward_to(from - 1);
    EXPECT_TRUE(
        same_bytes(std::span(gradient).subspan(from), std::span(slice.gradient).subspan(from)));
  }
  EXPECT_EQ(pauses, 3);
}

TEST(Gradients, PassThroughAFrozenLayerAndLeaveItOut) {
  const auto job_with = [](bool frozen) {
    return sample_job(fmt::format(R"({{ type = "dense", input = "x", units = 4 }},
                                     {{ type = "dense", units = 3, activation = "gelu", frozen = {} }})",
                                  frozen),
                      kSquaredLoss);
  };
  const Slice whole(job_with(false));
  const std::size_t trained = describe_model(job_with(true)).layout.size;
  ASSERT_EQ(trained, whole.layout.tensors[2].offset);
  const std::span<const float> frozen = std::span(whole.weights).subspan(trained);
  std::vector<float> gradient(trained);
  make_trainable(job_with(true), {frozen.begin(), frozen.end()})
      ->compute(whole.batch, whole.noise, std::span(whole.weights).first(trained), {}, gradient);
  EXPECT_TRUE(same_bytes(gradient, std::span(whole.gradient).first(trained)));
}

TEST(Gradients, OfEveryActivationInADenseLayerAndAlone) {
  for (const char* name : {"linear", "relu", "leaky_relu", "elu", "selu", "gelu", "silu", "sigmoid",
                           "tanh", "softplus", "softmax"}) {
    const std::string activation = fmt::format("activation = \"{}\"", name);
    const std::string first = R"({ type = "dense", input = "x", units = 4)";
    const std::string last = R"( }, { type = "dense", units = 3 })";
    expect_finite_differences(first + ", " + activation + last, kSquaredLoss);
    expect_finite_differences(first + R"( }, { type = "activation", )" + activation + last,
                              kSquaredLoss);
  }
}

TEST(Gradients, OfEveryLossWithEveryKindOfTarget) {
  for (const char* type :
       {"softmax_cross_entropy", "sigmoid_cross_entropy", "mean_squared_error", "huber"}) {
    const auto loss = [&](const char* target) {
      return fmt::format(R"(type = "{}", target = "{}")", type, target);
    };
    constexpr std::string_view kDense = R"({ type = "dense", input = "x", units = 3 })";
    expect_finite_differences(kDense, loss("label"));
    expect_finite_differences(kDense, loss("y"));
    expect_finite_differences(R"({ type = "dense", input = "grid", units = 3 })", loss("grid"));
    // A target with parameters, which the judged layer reads too.
    expect_finite_differences(R"({ type = "dense", name = "t", input = "x", units = 3 },
                                 { type = "dense", units = 3 })",
                              loss("t"));
  }
  constexpr std::string_view kOneUnit = R"({ type = "dense", input = "x", units = 1 })";
  expect_finite_differences(kOneUnit, R"(type = "sigmoid_cross_entropy", target = "flag")");
  expect_finite_differences(kOneUnit, R"(type = "mean_squared_error", target = "scalar")");
}

TEST(Gradients, OfAGraphWithBranches) { expect_finite_differences(kBranches, kSoftmaxLoss); }

TEST(Gradients, OfWeightedExamples) {
  constexpr std::string_view kDense = R"({ type = "dense", input = "grid", units = 3 })";
  constexpr std::string_view kLoss =
      R"(type = "mean_squared_error", target = "grid", weight = "scalar")";
  expect_finite_differences(kDense, kLoss);
  Job job = sample_job(kDense, kLoss);
  EXPECT_EQ(Slice(job, 2).loss.weight, 2);
  job.model.loss.reduction = LossReduction::mean_with_sample_weight;
  const Slice slice(job, 2);
  const std::vector<float>& weights = slice.batch.columns[3].numbers;
  EXPECT_NEAR(slice.loss.weight, weights[0] + weights[1], 1e-6);
}

TEST(Gradients, OfAnAutoencoder) {
  expect_finite_differences(R"({ type = "flatten", name = "pixels", input = "grid" },
                               { type = "dense", units = 2, activation = "tanh" },
                               { type = "dense", units = 6, activation = "sigmoid" })",
                            R"(type = "mean_squared_error", target = "pixels")");
}

TEST(Trainable, TakesTheLogitsOfALayerThatEndsInTheLossesOwnActivation) {
  for (const std::string name : {"softmax", "sigmoid"}) {
    const std::string loss = fmt::format(R"(type = "{}_cross_entropy", target = "label")", name);
    const std::string dense = R"({ type = "dense", input = "x", units = 3)";
    const Slice logits(sample_job(dense + " }", loss));
    for (const char* joint : {", ", R"( }, { type = "activation", )"}) {
      const Slice squashed(sample_job(dense + joint + "activation = \"" + name + "\" }", loss));
      EXPECT_EQ(squashed.loss.loss, logits.loss.loss);
      EXPECT_TRUE(same_bytes(squashed.gradient, logits.gradient));
    }
  }
}

TEST(Trainable, SumsOverExamples) {
  const Job job = sample_job(R"({ type = "dense", input = "x", units = 3 })", kSquaredLoss);
  const Slice once(job);
  Batch twice = once.batch;
  twice.size *= 2;
  for (std::size_t column = 0; column < twice.columns.size(); ++column) {
    std::ranges::copy(once.batch.columns[column].numbers,
                      std::back_inserter(twice.columns[column].numbers));
  }
  std::vector<float> gradient(once.layout.size);
  const SliceLoss loss = once.model->compute(twice, once.noise, once.weights, {}, gradient);
  EXPECT_EQ(loss.weight, 10);
  EXPECT_NEAR(loss.loss, 2 * once.loss.loss, 1e-5);
  for (std::size_t i = 0; i < gradient.size(); ++i)
    EXPECT_NEAR(gradient[i], 2 * once.gradient[i], 1e-5);
}

TEST(Trainable, GivesTheSameBytesWhateverCameBeforeAndWhereverTheVectorsLie) {
  const Job job = sample_job(kBranches, kSoftmaxLoss);
  const Slice fresh(job);
  const auto used = make_trainable(job);
  const std::vector<float> garbage(fresh.layout.size, std::numeric_limits<float>::infinity());
  for (std::size_t shift = 0; shift < 16; ++shift) {
    ShiftedFloats gradient(garbage, shift);
    used->compute(random_batch(job, 1 + (3 * shift), shift), RandomKey(shift), garbage, {},
                  gradient.values());
    ShiftedFloats weights(fresh.weights, 15 - shift);
    EXPECT_EQ(used->compute(fresh.batch, fresh.noise, weights.values(), {}, gradient.values()).loss,
              fresh.loss.loss);
    EXPECT_TRUE(same_bytes(gradient.values(), fresh.gradient)) << shift;
  }
}

TEST(Trainable, DropoutFollowsTheKeyAndTheLayersName) {
  const auto job_with = [](std::string_view name) {
    return sample_job(fmt::format(R"({{ type = "dropout", name = "{}", input = "x", rate = 0.5 }},
                                     {{ type = "dense", units = 3 }})",
                                  name),
                      kSquaredLoss);
  };
  Slice slice(job_with("one"));
  EXPECT_NE(Slice(job_with("other")).loss.loss, slice.loss.loss);
  EXPECT_NE(slice.model->compute(slice.batch, RandomKey(4), slice.weights, {}, slice.gradient).loss,
            slice.loss.loss);
}

}  // namespace
}  // namespace holdfast::trainable_test
