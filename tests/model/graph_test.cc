#include "model/graph.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "model/model.h"
#include "tests/model/sample_jobs.h"

namespace holdfast::graph_test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Eq;
using testing::FieldsAre;
using testing::HasSubstr;

constexpr std::string_view kSoftmaxLoss = R"(type = "softmax_cross_entropy", target = "label")";

std::string refusal(const Job& job) {
  return refusal_of([&] { describe_model(job); });
}

std::string refusal(std::string_view layers, std::string_view loss = kSoftmaxLoss) {
  return refusal(sample_job(layers, loss));
}

Job classifier() {
  return sample_job(R"({ type = "flatten", input = "grid" },
                       { type = "dense", name = "hidden", units = 7, use_bias = false },
                       { type = "dense", name = "out", units = 3, activation = "softmax" })",
                    kSoftmaxLoss);
}

TEST(Graph, DescribesLayersAndLaysOutTensors) {
  const ModelSummary summary = describe_model(classifier());
  EXPECT_THAT(summary.layers,
              ElementsAre(FieldsAre("flatten_1", "flatten", true, Shape{6}, 0, std::nullopt),
                          FieldsAre("hidden", "dense", false, Shape{7}, 42, std::nullopt),
                          FieldsAre("out", "dense", false, Shape{3}, 24, std::nullopt)));
  EXPECT_EQ(summary.parameter_count, 66);
  EXPECT_THAT(
      summary.layout.tensors,
      ElementsAre(FieldsAre("hidden.kernel", Shape{6, 7}, 0, Initializer::glorot_uniform, true,
                            false, Eq(std::nullopt), Eq(std::nullopt), "F32", testing::IsEmpty()),
                  FieldsAre("out.kernel", Shape{7, 3}, 48, Initializer::glorot_uniform, true, false,
                            Eq(std::nullopt), Eq(std::nullopt), "F32", testing::IsEmpty()),
                  FieldsAre("out.bias", Shape{3}, 80, Initializer::zeros, false, false,
                            Eq(std::nullopt), Eq(std::nullopt), "F32", testing::IsEmpty())));
  EXPECT_EQ(summary.layout.size, 96);
}

TEST(Graph, WantsNoGradientForWhatLeadsToNoParameter) {
  for (const GraphNode& node : build_graph(classifier()).nodes) {
    EXPECT_EQ(node.trainable, node.name == "hidden" || node.name == "out") << node.name;
  }
}

TEST(Graph, RefusesShapesThatCannotBeMerged) {
  EXPECT_THAT(refusal(R"({ type = "add", name = "sum", input = ["x", "y"] })"),
              AllOf(HasSubstr("\"sum\""), HasSubstr("[5]"), HasSubstr("[3]")));
  EXPECT_THAT(refusal(R"({ type = "concat", name = "both", input = ["grid", "y"] })"),
              AllOf(HasSubstr("\"both\""), HasSubstr("[2, 3]"), HasSubstr("[3]")));
}

TEST(Graph, RefusesALossThatDoesNotFitItsTarget) {
  constexpr std::string_view kFour = R"({ type = "dense", name = "out", input = "x", units = 4 })";
  constexpr std::string_view kOne = R"({ type = "dense", name = "out", input = "x", units = 1 })";
  EXPECT_THAT(refusal(kFour), AllOf(HasSubstr("\"out\" of shape [4]"), HasSubstr("count = 3")));
  EXPECT_THAT(refusal(R"({ type = "dense", input = "grid", units = 3 })"), HasSubstr("[2, 3]"));
  EXPECT_THAT(refusal(kFour, R"(type = "mean_squared_error", target = "x")"),
              AllOf(HasSubstr("\"out\" of shape [4]"), HasSubstr("\"x\" of shape [5]")));
  EXPECT_THAT(refusal(kOne, R"(type = "sigmoid_cross_entropy", target = "label")"),
              HasSubstr("count = 3"));
  EXPECT_THAT(refusal(kOne, R"(type = "softmax_cross_entropy", target = "scalar")"),
              HasSubstr("use sigmoid_cross_entropy"));
}

TEST(Graph, RefusesToSquashProbabilitiesAgain) {
  EXPECT_THAT(
      refusal(R"({ type = "dense", name = "p", input = "x", units = 3, activation = "softmax" },
                         { type = "dropout", rate = 0.1 })"),
      HasSubstr("\"p\" gives probabilities"));
}

TEST(Graph, RefusesAModelWithNoParameters) {
  EXPECT_THAT(refusal(R"({ type = "flatten", input = "y" })"), HasSubstr("no parameters"));
}

TEST(Graph, RefusesALayerThatIsUnusedOrUntrained) {
  Job job = sample_job(R"({ type = "dense", name = "stray", input = "x", units = 2 },
                          { type = "dense", input = "x", units = 3 })",
                       kSoftmaxLoss);
  EXPECT_THAT(refusal(job), HasSubstr("\"stray\" is used by nothing"));
  job.model.outputs = {"stray"};
  EXPECT_THAT(refusal(job), HasSubstr("\"stray\" would never be trained"));
}

TEST(Graph, AcceptsALayerWithoutParametersThatIsOnlyServed) {
  Job job = sample_job(R"({ type = "dense", name = "logits", input = "x", units = 3 },
                          { type = "activation", name = "p", activation = "softmax" })",
                       R"(type = "softmax_cross_entropy", input = "logits", target = "label")");
  job.model.outputs = {"p"};
  EXPECT_EQ(describe_model(job).layers.size(), 2);
}

TEST(Graph, RefusesAbsurdSizesWithoutAllocatingThem) {
  Job job = sample_job(R"({ type = "dense", name = "wide", input = "x", units = 16000000 },
                          { type = "dense", name = "wider", units = 16000000 },
                          { type = "dense", units = 3 })",
                       kSoftmaxLoss);
  EXPECT_THAT(refusal(job), AllOf(HasSubstr("\"wider\" is too large"), HasSubstr("[16000000]")));
  job.train.batch_size = 1000;
  EXPECT_THAT(refusal(job), AllOf(HasSubstr("\"wide\""), HasSubstr("slice of 500 examples")));
}

}  // namespace
}  // namespace holdfast::graph_test
