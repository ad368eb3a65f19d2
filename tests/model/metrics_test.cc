#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "model/evaluation.h"
#include "model/model.h"
#include "tests/model/sample_jobs.h"

namespace holdfast {
namespace {

using testing::_;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;
using testing::Pair;

struct Example {
  double probability = 0;
  std::int32_t label = 0;
  float weight = 1;
};

constexpr std::array<Example, 5> kExamples{
    {{0.1, 0, 2}, {0.7, 0, 1}, {0.4, 1, 3}, {0.8, 1, 1}, {0.7, 1, 0.5F}}};

/// The scores of a model of one sigmoid unit, or a softmax of two, that gives these probabilities.
std::vector<Score> scores_of(std::size_t units, std::span<const Example> examples) {
  Job job =
      sample_job(fmt::format(R"({{ type = "dense", input = "y", units = {} }})", units),
                 fmt::format(R"(type = "{}_cross_entropy", target = "flag", weight = "scalar")",
                             units == 1 ? "sigmoid" : "softmax"));
  using enum Metric;
  job.model.metrics = {auc, log_loss, precision, recall, calibration};
  // The first number is the last unit's logit, and the second shifts both of a softmax.
  std::vector<float> weights(describe_model(job).layout.size);
  weights[units - 1] = 1;
  if (units == 2) weights[2] = weights[3] = 1;

  Evaluation evaluation(job);
  for (const auto& [probability, label, weight] : examples) {
    Batch batch = random_batch(job, 1, 1);
    batch.columns[0].classes = {label};
    batch.columns[3].numbers = {weight};
    batch.columns[5].numbers = {static_cast<float>(std::log(probability / (1 - probability))),
                                probability < 0.5 ? 4.0F : 0.0F, 0};
    evaluation.add(batch, weights, {});
  }
  return evaluation.scores();
}

void expect_those_of_the_examples(const std::vector<Score>& scores) {
  const auto near = [](double value) { return DoubleNear(value, 1e-6); };
  const double loss = -((2 * std::log(0.9)) + std::log(0.3) + (3 * std::log(0.4)) + std::log(0.8) +
                        (0.5 * std::log(0.7))) /
                      7.5;
  EXPECT_THAT(values_of(scores),
              ElementsAre(Pair("loss", near(loss)),
                          Pair("auc", near(((3 * 2) + (1 * 3) + (0.5 * 2.5)) / (4.5 * 3))),
                          Pair("log_loss", near(loss)), Pair("precision", near(1.5 / 2.5)),
                          Pair("recall", near(1.5 / 4.5)),
                          Pair("calibration", near((0.2 + 0.7 + 1.2 + 0.8 + 0.35) / 4.5))));
}

TEST(Metrics, OfASigmoidAndOfASoftmaxOfTwoFollowTheWeights) {
  expect_those_of_the_examples(scores_of(1, kExamples));
  expect_those_of_the_examples(scores_of(2, kExamples));
}

TEST(Metrics, AddUpOverPartsInWhichTheyAreUndefined) {
  for (std::size_t cut = 0; cut <= kExamples.size(); ++cut) {
    std::vector<Score> total = scores_of(1, std::span(kExamples).first(cut));
    const std::vector<Score> rest = scores_of(1, std::span(kExamples).subspan(cut));
    for (std::size_t metric = 0; metric < total.size(); ++metric) total[metric] += rest[metric];
    expect_those_of_the_examples(total);
  }
}

TEST(Metrics, AreNotNumbersWithoutAPositiveExampleOrAnswer) {
  EXPECT_THAT(values_of(scores_of(1, std::span(kExamples).first(1))),
              ElementsAre(_, Pair("auc", IsNan()), _, Pair("precision", IsNan()),
                          Pair("recall", IsNan()), Pair("calibration", IsNan())));
}

TEST(Metrics, TakeEachUnitOfASigmoidAsAnAnswer) {
  Job job = sample_job(R"({ type = "dense", input = "x", units = 3 })",
                       R"(type = "sigmoid_cross_entropy", target = "y")");
  job.model.metrics = {Metric::auc, Metric::precision};
  const ParameterLayout layout = describe_model(job).layout;
  std::vector<float> weights(layout.size);
  std::ranges::copy(std::array{-1.0F, 1.0F, 2.0F}, &weights[layout.tensors.back().offset]);
  Batch batch = random_batch(job, 2, 1);
  batch.columns[5].numbers = {0, 1, 1, 0, 0, 1};
  Evaluation evaluation(job);
  evaluation.add(batch, weights, {});
  EXPECT_THAT(evaluation.results(), ElementsAre(_, Pair("auc", DoubleNear(8.5 / 9, 1e-6)),
                                                Pair("precision", DoubleNear(0.75, 1e-6))));
}

TEST(Metrics, AreRefusedWhereTheyMeanNothing) {
  const auto refusal = [](std::string_view loss, Metric metric) {
    Job job = sample_job(R"({ type = "dense", name = "out", input = "x", units = 3 })",
                         fmt::format(R"(type = "{}", target = "label")", loss));
    job.model.metrics = {metric};
    return refusal_of([&] { describe_model(job); });
  };
  EXPECT_THAT(refusal("softmax_cross_entropy", Metric::auc),
              HasSubstr("auc is for two classes, and layer \"out\" has 3"));
  EXPECT_THAT(refusal("mean_squared_error", Metric::log_loss), HasSubstr("needs a cross-entropy"));
  EXPECT_EQ(refusal("softmax_cross_entropy", Metric::log_loss), "nothing was refused");
}

}  // namespace
}  // namespace holdfast
