#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "model/metrics/evaluation.h"
#include "model/model.h"
#include "tests/model/sample_jobs.h"

namespace holdfast::metrics_test {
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
/// Those from `cut` on are a part of their own.
std::vector<Score> scores_of(std::size_t units, std::span<const Example> examples,
                             std::size_t cut = 0) {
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

  Evaluation evaluation(job, 2);
  for (const auto& [probability, label, weight] : examples) {
    Batch batch = random_batch(job, 1, 1);
    batch.columns[0].classes = {label};
    batch.columns[3].numbers = {weight};
    batch.columns[5].numbers = {static_cast<float>(std::log(probability / (1 - probability))),
                                probability < 0.5 ? 4.0F : 0.0F, 0};
    evaluation.add(batch, weights, {}, evaluation.examples() < cut ? 0 : 1);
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
    expect_those_of_the_examples(scores_of(1, kExamples, cut));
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
  EXPECT_THAT(values_of(evaluation.scores()),
              ElementsAre(_, Pair("auc", DoubleNear(8.5 / 9, 1e-6)),
                          Pair("precision", DoubleNear(0.75, 1e-6))));
}

/// Of a model whose output is the first number of `y`, or all three.
Job copying_job(std::size_t units, std::string_view loss, std::vector<Metric> metrics) {
  Job job =
      sample_job(fmt::format(R"({{ type = "dense", input = "y", units = {} }})", units), loss);
  job.model.metrics = std::move(metrics);
  return job;
}

/// `targets` is the column of the loss's target, which has this place.
std::vector<Score> scores_for(const Job& job, const std::vector<float>& outputs, std::size_t place,
                              const Column& targets) {
  const ParameterLayout layout = describe_model(job).layout;
  const auto units = static_cast<std::size_t>(layout.tensors[0].shape.back());
  std::vector<float> weights(layout.size);
  for (std::size_t unit = 0; unit < units; ++unit) weights[unit * (units + 1)] = 1;
  Batch batch = random_batch(job, outputs.size() / units, 1);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    batch.columns[5].numbers[(i / units * 3) + (i % units)] = outputs[i];
  }
  batch.columns[place] = targets;
  Evaluation evaluation(job);
  evaluation.add(batch, weights, {});
  return evaluation.scores();
}

testing::Matcher<Score> is(const std::string& name, double value, double baseline, bool beats,
                           const std::string& positive = "") {
  return testing::FieldsAre(name, DoubleNear(value, 1e-5),
                            testing::Optional(DoubleNear(baseline, 1e-5)), beats, positive);
}

constexpr std::string_view kFlagLoss = R"(type = "sigmoid_cross_entropy", target = "flag")";

TEST(Metrics, GiveErrorsInTheTargetsOwnUnitsBesideThoseOfAConstant) {
  Job job = copying_job(1, R"(type = "huber", target = "scalar")",
                        {Metric::mae, Metric::mse, Metric::rmse});
  std::get<NumberFeature>(job.features[3].kind).normalize = Normalize::standard;
  job.features[3].learnt = {.offsets = {1000}, .scales = {10}};
  // The best constants are 0.5 for Huber's loss, the median 0, and the mean 2.
  EXPECT_THAT(scores_for(job, {0, 1, 3}, 3, {.numbers = {0, 0, 6}}),
              ElementsAre(is("loss", 1, 5.25 / 3, true), is("mae", 40.0 / 3, 20, true),
                          is("mse", 1000.0 / 3, 800, true),
                          is("rmse", std::sqrt(1000.0 / 3), std::sqrt(800), true)));
}

TEST(Metrics, AreOfTheNamedClassOrElseOfYesOrElseOfTheRarer) {
  const auto f1 = [](std::vector<std::string> names, const std::string& positive) {
    Job job = copying_job(1, kFlagLoss, {Metric::f1, Metric::pr_auc});
    std::get<ClassFeature>(job.features[0].kind).names = std::move(names);
    job.model.positive = positive;
    return scores_for(job, {-2, -1, 1, 2}, 0, {.classes = {1, 0, 1, 1}});
  };
  const auto of_class_0 = [](const std::string& name) {
    return ElementsAre(_, is("f1", 2.0 / 3, 0.4, true, name), is("pr_auc", 0.5, 0.25, true, name));
  };
  const auto of_class_1 = [](const std::string& name) {
    return ElementsAre(_, is("f1", 0.8, 6.0 / 7, false, name),
                       is("pr_auc", 2.75 / 3, 0.75, true, name));
  };
  EXPECT_THAT(f1({"fraud", "legit"}, ""), of_class_0("fraud"));
  EXPECT_THAT(f1({"fraud", "legit"}, "legit"), of_class_1("legit"));
  EXPECT_THAT(f1({"No", "Yes"}, ""), of_class_1("Yes"));
  EXPECT_THAT(f1({"No", "Yes"}, "No"), of_class_0("No"));
  EXPECT_THAT(refusal_of([&] { f1({"fraud", "legit"}, "frod"); }),
              HasSubstr(R"(the nearest is "fraud")"));
}

TEST(Metrics, RankAnswersExactlyHoweverCloseTheyLie) {
  std::vector<float> logits;
  Column labels;
  for (int i = 0; i < 5000; ++i) {
    logits.insert(logits.end(),
                  {1 + (static_cast<float>(i) * 0x1p-23F), static_cast<float>(10 + i)});
    labels.classes.insert(labels.classes.end(), {i >= 2500 ? 1 : 0, 1});
  }
  EXPECT_EQ(scores_for(copying_job(1, kFlagLoss, {Metric::auc}), logits, 0, labels).at(1).value, 1);
}

TEST(Metrics, OfManyClassesAreTopKAndMeansOverTheClasses) {
  Job job = copying_job(3, R"(type = "softmax_cross_entropy", target = "label")",
                        {Metric::top_k, Metric::f1});
  EXPECT_THAT(refusal_of([&] { describe_model(job); }), HasSubstr("model.top_k, which is 5"));
  job.model.top_k = 2;
  EXPECT_THAT(scores_for(job, {3, 2, 1, 2, 3, 1, 1, 3, 2, 3, 2, 1}, 2, {.classes = {0, 0, 1, 2}}),
              ElementsAre(_, is("top_k", 0.75, 0.75, false),
                          is("f1", (0.5 + (2.0 / 3)) / 3, 2.0 / 9, true)));
}

TEST(Metrics, CountAnOutputThatIsNotFiniteAsWrong) {
  const std::vector<Score> scores =
      scores_for(copying_job(1, kFlagLoss, {Metric::accuracy, Metric::auc}), {std::nanf(""), 1}, 0,
                 {.classes = {0, 1}});
  EXPECT_THAT(values_of(scores), ElementsAre(_, Pair("accuracy", 0.5), Pair("auc", IsNan())));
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
}  // namespace holdfast::metrics_test
