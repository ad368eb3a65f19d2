#include "model/metrics/evaluation.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "model/model.h"
#include "tests/model/sample_jobs.h"

namespace holdfast::evaluation_test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pair;

constexpr std::size_t kFlag = 0;
constexpr std::size_t kLabel = 2;
constexpr std::size_t kScalar = 3;

/// With a kernel of zeros, the model answers every example with its bias.
std::vector<float> only_bias(const Job& job, const std::vector<float>& bias) {
  const ParameterLayout layout = describe_model(job).layout;
  std::vector<float> weights(layout.size);
  std::ranges::copy(bias, &weights[layout.tensors.back().offset]);
  return weights;
}

Batch with_classes(const Job& job, std::size_t column, const std::vector<std::int32_t>& classes) {
  Batch batch = random_batch(job, classes.size(), 1);
  batch.columns[column].classes = classes;
  return batch;
}

TEST(Evaluation, WeighsEveryExampleAlikeAndDropsNothing) {
  Job job =
      sample_job(R"({ type = "dense", input = "x", units = 3 }, { type = "dropout", rate = 0.9 })",
                 R"(type = "softmax_cross_entropy", target = "label")");
  job.model.metrics = {Metric::accuracy};
  const std::vector<float> weights = only_bias(job, {0, std::log(2.0F), 0});
  Evaluation evaluation(job);
  evaluation.add(with_classes(job, kLabel, {1}), weights, {});
  evaluation.add(Batch(), weights, {});
  evaluation.add(with_classes(job, kLabel, {0, 1, 2, 2}), weights, {});
  EXPECT_EQ(evaluation.examples(), 5);
  EXPECT_THAT(
      values_of(evaluation.scores()),
      ElementsAre(Pair("loss", DoubleNear(((2 * std::log(2)) + (3 * std::log(4))) / 5, 1e-6)),
                  Pair("accuracy", DoubleNear(0.4, 1e-12))));
}

TEST(Evaluation, FollowsTheExamplesWeights) {
  Job job = sample_job(R"({ type = "dense", input = "x", units = 3 })",
                       R"(type = "softmax_cross_entropy", target = "label", weight = "scalar")");
  job.model.metrics = {Metric::accuracy};
  Batch batch = with_classes(job, kLabel, {1, 0, 2});
  batch.columns[kScalar].numbers = {3, 1, 0};
  Evaluation evaluation(job);
  evaluation.add(batch, only_bias(job, {0, std::log(2.0F), 0}), {});
  EXPECT_THAT(values_of(evaluation.scores()),
              ElementsAre(Pair("loss", DoubleNear(((3 * std::log(2)) + std::log(4)) / 4, 1e-6)),
                          Pair("accuracy", 0.75)));
}

TEST(Evaluation, JudgesProbabilitiesUnderASigmoidCrossEntropy) {
  Job job = sample_job(R"({ type = "dense", input = "x", units = 1 })",
                       R"(type = "sigmoid_cross_entropy", target = "flag")");
  job.model.metrics = {Metric::mae, Metric::accuracy, Metric::mse};
  Evaluation evaluation(job);
  // A logit below one half, for a probability of 0.6.
  evaluation.add(with_classes(job, kFlag, {1, 1, 1, 0}), only_bias(job, {std::log(1.5F)}), {});
  EXPECT_THAT(
      values_of(evaluation.scores()),
      ElementsAre(Pair("loss", DoubleNear(-((3 * std::log(0.6)) + std::log(0.4)) / 4, 1e-6)),
                  Pair("mae", DoubleNear(0.45, 1e-6)), Pair("accuracy", 0.75),
                  Pair("mse", DoubleNear(0.21, 1e-6))));
}

}  // namespace
}  // namespace holdfast::evaluation_test
