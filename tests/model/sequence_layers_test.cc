#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "core/job/job_file.h"
#include "model/model.h"
#include "tests/model/sample_jobs.h"
#include "tests/support/files.h"
#include "tests/support/floats.h"

namespace holdfast::sequence_layers_test {
namespace {

using Lengths = std::vector<std::uint32_t>;
using testing::AllOf;
using testing::HasSubstr;

/// Its features are `fixed` [4, 3], `steps` [-1, 3] and the target `y` [2], for which a dense layer
/// follows the given ones.
Job job_of(std::string_view layers) {
  const ScratchFolder folder;
  write_file(folder / "job.toml", fmt::format(R"(
    data.train = "records"
    [features]
    fixed = {{ type = "number", shape = [4, 3] }}
    steps = {{ type = "number", shape = [-1, 3] }}
    y = {{ type = "number", shape = [2] }}
    [model]
    layers = [{}, {{ type = "dense", units = 2 }}]
    loss = {{ type = "mean_squared_error", target = "y" }})",
                                              layers));
  return load_job(folder / "job.toml");
}

Batch batch_of(const Lengths& lengths) {
  const std::size_t steps = std::accumulate(lengths.begin(), lengths.end(), std::size_t{0});
  return {.size = lengths.size(),
          .columns = {{.numbers = random_floats(lengths.size() * 12, 1)},
                      {.numbers = random_floats(steps * 3, 2), .lengths = lengths},
                      {.numbers = random_floats(lengths.size() * 2, 3)}}};
}

struct Outcome {
  double loss = 0;
  std::vector<float> gradient;
};

struct Subject {
  explicit Subject(std::string_view layers)
      : job(job_of(layers)),
        layout(describe_model(job).layout),
        model(make_trainable(job)),
        weights(layout.whole_size()) {
    for (const Parameter& tensor : layout.all_tensors()) {
      const std::vector<float> values = random_floats(element_count(tensor.shape), tensor.offset);
      std::ranges::transform(values, &weights[tensor.offset], [](float x) { return x / 2; });
    }
  }

  Outcome on(const Batch& batch) const {
    Outcome outcome{.gradient = std::vector(layout.size, std::numeric_limits<float>::quiet_NaN())};
    outcome.loss = model->compute(batch, RandomKey(1), weights, {}, outcome.gradient).loss;
    return outcome;
  }

  Job job;
  ParameterLayout layout;
  std::unique_ptr<Trainable> model;
  std::vector<float> weights;
};

void expect_finite_differences(std::string_view layers, const Lengths& lengths = {2, 0, 5, 1, 5}) {
  SCOPED_TRACE(layers);
  Subject subject(layers);
  const Batch batch = batch_of(lengths);
  const std::vector<float> gradient = subject.on(batch).gradient;
  const double norm =
      std::sqrt(std::inner_product(gradient.begin(), gradient.end(), gradient.begin(), 0.0));
  ASSERT_GT(norm, 0.05);
  constexpr float kStep = 1.0F / 256;
  for (std::size_t i = 0; i < gradient.size(); ++i) {
    const float weight = subject.weights[i];
    subject.weights[i] = weight + kStep;
    const double above = subject.on(batch).loss;
    subject.weights[i] = weight - kStep;
    const double below = subject.on(batch).loss;
    subject.weights[i] = weight;
    ASSERT_NEAR(gradient[i], (above - below) / (2 * kStep), 3e-4 * norm) << "weight " << i;
  }
}

/// Every layer that takes a sequence, with an input gradient for each.
constexpr std::string_view kStack = R"(
  { type = "dense", name = "wide", input = "steps", units = 5 },
  { type = "lstm", name = "first", units = 5, return_sequences = true },
  { type = "add", input = ["wide", "first"] },
  { type = "layer_norm", epsilon = 0.1 },
  { type = "activation", name = "bent", activation = "tanh" },
  { type = "concat", input = ["bent", "steps"] },
  { type = "gru", units = 4, return_sequences = true },
  { type = "lstm", units = 3 })";

TEST(SequenceLayers, HaveTheGradientsOfFiniteDifferences) {
  for (const char* cell : {"lstm", "gru"}) {
    for (const char* input : {"steps", "fixed"}) {
      // 17 units are a whole vector and a tail.
      expect_finite_differences(fmt::format(
          R"({{ type = "dense", input = "{}", units = 2 }}, {{ type = "{}", units = 17 }})", input,
          cell));
    }
    expect_finite_differences(fmt::format(
        R"({{ type = "{}", input = "fixed", units = 3, return_sequences = true }},
           {{ type = "flatten" }})",
        cell));
  }
  expect_finite_differences(R"({ type = "dense", input = "fixed", units = 19 },
                               { type = "layer_norm" }, { type = "flatten" })");
  expect_finite_differences(kStack);
}

TEST(SequenceLayers, TakeBatchesWithNoSecondStepOrNoStepAtAll) {
  expect_finite_differences(kStack, {1, 0, 1});
  expect_finite_differences(kStack, {0, 0});
}

TEST(SequenceLayers, HandGradientsThroughWhenFrozen) {
  expect_finite_differences(R"(
    { type = "dense", input = "steps", units = 5 },
    { type = "lstm", units = 4, return_sequences = true, frozen = true },
    { type = "layer_norm", epsilon = 0.1, frozen = true },
    { type = "gru", units = 3, frozen = true })");
}

TEST(SequenceLayers, TreatEachExampleAsTheyWouldAlone) {
  const Subject subject(kStack);
  const Batch all = batch_of({3, 0, 7, 1, 7, 2});
  double loss = 0;
  auto steps = all.columns[1].numbers.begin();
  for (std::size_t example = 0; example < all.size; ++example) {
    Batch one = batch_of({all.columns[1].lengths[example]});
    for (float& value : one.columns[1].numbers) value = *steps++;
    std::copy_n(&all.columns[2].numbers[2 * example], 2, one.columns[2].numbers.begin());
    loss += subject.on(one).loss;
  }
  EXPECT_NEAR(subject.on(all).loss, loss, 1e-5 * loss);
}

TEST(SequenceLayers, GiveTheSameBytesWhateverCameBefore) {
  const Batch batch = batch_of({40, 0, 97, 1, 33});
  const Outcome fresh = Subject(kStack).on(batch);
  const Subject used(kStack);
  for (const Lengths& lengths : {Lengths{2}, Lengths(50, 30), Lengths{0}, Lengths{9, 200, 1}}) {
    Batch other = batch_of(lengths);
    std::ranges::fill(other.columns[1].numbers, std::numeric_limits<float>::quiet_NaN());
    used.on(other);
    const Outcome again = used.on(batch);
    EXPECT_EQ(again.loss, fresh.loss);
    EXPECT_TRUE(same_bytes(again.gradient, fresh.gradient));
  }
}

TEST(SequenceLayers, RefuseShapesThatDoNotFit) {
  const auto refusal = [](std::string_view layers) {
    return refusal_of([&] { describe_model(job_of(layers)); });
  };
  EXPECT_THAT(refusal(R"({ type = "lstm", input = "steps", units = 4 },
                         { type = "gru", name = "top", units = 4 })"),
              AllOf(HasSubstr(R"(layer "top" reads layer "lstm_1" of shape [4])"),
                    HasSubstr("[steps, width]"), HasSubstr("return_sequences = true")));
  EXPECT_THAT(refusal(R"({ type = "dense", input = "y", units = 1 }, { type = "layer_norm" })"),
              HasSubstr("into a constant"));
}

}  // namespace
}  // namespace holdfast::sequence_layers_test
