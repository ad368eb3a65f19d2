#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numeric>
#include <set>

#include "compute/cpu/cpu_device.h"
#include "core/job/job_file.h"
#include "model/layers/augment.h"
#include "model/model.h"
#include "model/network.h"
#include "tests/model/sample_jobs.h"
#include "tests/support/files.h"
#include "tests/support/floats.h"

namespace holdfast::image_layers_test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

/// Gives the layer after it an input that needs a gradient.
constexpr std::string_view kStem =
    R"({ type = "conv2d", name = "stem", filters = 3, kernel_size = 1, activation = "tanh" })";

/// `layers` read an image of shape [6, 5, 2], and a classifier reads them.
Job image_job(std::string_view layers) {
  const ScratchFolder folder;
  write_file(folder / "job.toml", fmt::format(R"(
    [data]
    train = {{ image = "i", label = "l" }}
    [features]
    image = {{ type = "number", shape = [6, 5, 2] }}
    label = {{ type = "class", count = 3 }}
    [model]
    layers = [{{ type = "rescale", input = "image", mean = 0.5, std = 0.5 }}, {},
              {{ type = "flatten" }}, {{ type = "dense", units = 3 }}]
    loss = {{ type = "softmax_cross_entropy", target = "label" }})",
                                              layers));
  return load_job(folder / "job.toml");
}

/// A network with random weights, among which variances are positive.
struct ImageModel {
  explicit ImageModel(std::string_view layers)
      : job(image_job(layers)),
        network(build_graph(job), *device),
        layout(network.graph().layout),
        batch(random_batch(job, 4, 1)),
        weights(layout.whole_size()) {
    for (const Parameter& tensor : layout.all_tensors()) {
      const std::span<float> values = in(weights, tensor.name);
      std::ranges::copy(random_floats(values.size(), tensor.offset, 0.6), values.begin());
      if (!tensor.name.ends_with("variance")) continue;
      for (float& value : values) value += 1;
    }
  }

  std::span<float> in(std::span<float> flat, std::string_view name) const {
    const std::vector<Parameter> tensors = layout.all_tensors();
    const Parameter& tensor = *std::ranges::find(tensors, name, &Parameter::name);
    return flat.subspan(tensor.offset, element_count(tensor.shape));
  }

  /// Returns the loss.
  double train(RandomKey noise = RandomKey(3)) {
    gradient.assign(layout.size, std::numeric_limits<float>::quiet_NaN());
    network.start(batch, noise, weights, {}, gradient);
    network.backward_to(0);
    return network.device().loss();
  }
  double evaluate() { return network.evaluate(batch, weights, {}); }

  Job job;
  std::unique_ptr<Device> device = make_cpu_device(1);
  Network network;
  ParameterLayout layout;
  Batch batch;
  std::vector<float> weights;
  std::vector<float> gradient;
};

void expect_finite_differences(std::string_view layers) {
  SCOPED_TRACE(layers);
  ImageModel model(fmt::format("{}, {}", kStem, layers));
  model.train();
  const std::vector<float> gradient = model.gradient;
  const double norm =
      std::sqrt(std::inner_product(gradient.begin(), gradient.end(), gradient.begin(), 0.0));
  // Or a wrong gradient of the layers' input would pass.
  ASSERT_GT(std::ranges::max(model.in(model.gradient, "stem.kernel")), 3e-3 * norm);
  constexpr float kStep = 1.0F / 1024;
  for (const Parameter& tensor : model.layout.tensors) {
    if (tensor.is_statistic) continue;
    for (std::size_t i = tensor.offset; i < tensor.offset + element_count(tensor.shape); ++i) {
      const float weight = std::exchange(model.weights[i], model.weights[i] + kStep);
      const double above = model.train();
      model.weights[i] = weight - kStep;
      const double rise = above - model.train();
      model.weights[i] = weight;
      ASSERT_NEAR(gradient[i], rise / (2 * kStep), 1e-3 * norm) << tensor.name << " at " << i;
    }
  }
}

TEST(ImageGradients, OfConvolutions) {
  for (const char* type : {R"("conv2d", filters = 2)", R"("depthwise_conv2d")",
                           R"("depthwise_conv2d", depth_multiplier = 2)"}) {
    for (
        const char* keys :
        {"kernel_size = 3", R"(kernel_size = [2, 3], strides = 2, padding = "same")",
         R"(kernel_size = 2, dilation_rate = [3, 2], use_bias = false, activation = "silu")",
         R"(kernel_size = 3, strides = [1, 2], padding = [[0, 2], [1, 0]], activation = "softmax")",
         R"(kernel_size = 2, activation = "tanh", frozen = true)"}) {
      expect_finite_differences(fmt::format("{{ type = {}, {} }}", type, keys));
    }
  }
}

TEST(ImageGradients, OfPoolingAndUpsampling) {
  for (const char* type : {"max_pool2d", "average_pool2d"}) {
    for (const char* keys : {"pool_size = 2", R"(pool_size = 3, strides = 2, padding = "same")",
                             "pool_size = [3, 2], strides = 1, padding = 1"}) {
      expect_finite_differences(fmt::format(R"({{ type = "{}", {} }})", type, keys));
    }
  }
  expect_finite_differences(R"({ type = "global_average_pool" })");
  expect_finite_differences(R"({ type = "upsample2d", size = [2, 3] })");
}

TEST(ImageGradients, AreTheSameWhenAPoolTakesOverAReLU) {
  for (const char* rectifier :
       {R"({ type = "activation", activation = "relu" })",
        R"({ type = "conv2d", filters = 3, kernel_size = [1, 2], activation = "relu" })",
        R"({ type = "depthwise_conv2d", kernel_size = 1, activation = "relu" })"}) {
    const auto with = [&](std::string_view between) {
      return fmt::format(R"({}, {}, {} {{ type = "max_pool2d" }})", kStem, rectifier, between);
    };
    ImageModel direct(with(""));
    ImageModel apart(with(R"({ type = "rescale", mean = 0, std = 1 },)"));
    const double loss = direct.train();
    EXPECT_EQ(loss, apart.train()) << rectifier;
    EXPECT_EQ(direct.gradient, apart.gradient) << rectifier;
    EXPECT_EQ(loss, direct.evaluate()) << rectifier;
  }
}

TEST(ImageGradients, KeepAReLUThatOthersThanAMaxPoolRead) {
  ImageModel model(fmt::format(R"({}, {{ type = "activation", name = "relu", activation = "relu" }},
    {{ type = "max_pool2d", name = "most" }},
    {{ type = "average_pool2d", name = "mean", input = "relu" }},
    {{ type = "add", input = ["most", "mean"] }})",
                               kStem));
  EXPECT_EQ(model.train(), model.evaluate());
}

TEST(ImageGradients, OfNormalisation) {
  expect_finite_differences(R"({ type = "batch_norm" })");
  expect_finite_differences(R"({ type = "batch_norm", frozen = true })");
  expect_finite_differences(
      R"({ type = "global_average_pool" }, { type = "batch_norm", momentum_warmup = false })");
  // So few rows take the moving statistics.
  expect_finite_differences(
      R"({ type = "global_average_pool" }, { type = "rescale", std = 0.1 }, { type = "batch_norm" })");
  expect_finite_differences(R"({ type = "rescale", mean = [1, 0, -1], std = [2, 0.5, 1] })");
}

TEST(ImageGradients, OfResidualAndConcatenatedBranches) {
  expect_finite_differences(R"(
    { type = "batch_norm", name = "a" },
    { type = "conv2d", filters = 3, kernel_size = 3, padding = "same", use_bias = false },
    { type = "batch_norm", name = "b" },
    { type = "add", name = "sum", input = ["a", "b", "stem"] },
    { type = "concat", input = ["sum", "a"] },
    { type = "average_pool2d" })");
}

TEST(BatchNorm, AsksItsStatisticsToMoveTowardsThoseOfTheSlice) {
  ImageModel model(R"({ type = "batch_norm", name = "norm", momentum = 0.75 })");
  // The first channel is -1 and 3 by turns once it is rescaled.
  std::vector<float>& pixels = model.batch.columns[0].numbers;
  for (std::size_t i = 0; i < pixels.size(); i += 2) pixels[i] = static_cast<float>(i % 4);
  model.in(model.weights, "norm.moving_mean")[0] = 9;
  model.in(model.weights, "norm.moving_variance")[0] = 2;
  model.train();
  // A quarter of the way, times four examples.
  EXPECT_EQ(model.in(model.gradient, "norm.moving_mean")[0], 9 - 1);
  EXPECT_EQ(model.in(model.gradient, "norm.moving_variance")[0], 2 - 4);
}

TEST(BatchNorm, TrainsAsItEvaluatesOnlyWhenFrozen) {
  ImageModel frozen(R"({ type = "batch_norm", frozen = true })");
  EXPECT_EQ(frozen.train(), frozen.evaluate());
  ImageModel learning(R"({ type = "batch_norm" })");
  EXPECT_NE(learning.train(), learning.evaluate());
}

TEST(BatchNorm, MovesSlowlyEnoughForStaleUpdatesInAsyncMode) {
  constexpr std::size_t kWorkers = 16;
  const ScratchFolder folder;
  write_file(folder / "job.toml", R"(
    data.train = "records"
    features = { x = { type = "number" } }
    train = { mode = "async", slices = 16 }
    [model]
    layers = [{ type = "batch_norm", name = "norm", input = "x", momentum = 0.5 }]
    loss = { type = "mean_squared_error", target = "x" })");
  const Job job = load_job(folder / "job.toml");
  const ParameterLayout layout = describe_model(job).layout;
  const std::size_t variance = layout.tensors.back().offset;
  const std::unique_ptr<Trainable> model = make_trainable(job);
  const Batch constant{.size = 8, .columns = {{.numbers = std::vector<float>(8, 3)}}};
  std::vector<std::vector<float>> versions(kWorkers, std::vector<float>(layout.size, 1));
  std::vector<float> gradient(layout.size);
  for (std::size_t stale = 0; stale < 200; ++stale) {
    model->compute(constant, RandomKey(1), versions[stale], {}, gradient);
    versions.push_back(versions.back());
    ASSERT_GT(versions.back()[variance] -= gradient[variance] / 8, 0) << stale;
  }
  EXPECT_LT(versions.back()[variance], 0.01);
}

TEST(BatchNorm, TakesTheStatisticsOfSequencesFromTheirSteps) {
  const ScratchFolder folder;
  write_file(folder / "job.toml", R"(
    data.train = "records"
    features = { steps = { type = "number", shape = [-1, 1] }, y = { type = "number" } }
    train.batch_size = 2
    [model]
    layers = [{ type = "batch_norm", input = "steps", momentum = 0.5 }, { type = "gru", units = 1 }]
    loss = { type = "mean_squared_error", target = "y" })");
  const Job job = load_job(folder / "job.toml");
  const ParameterLayout layout = describe_model(job).layout;
  const auto fall_of_mean = [&](const Column& steps) {
    const std::vector<float> weights(layout.size, 1);
    std::vector<float> gradient(layout.size);
    const Batch batch{.size = 2, .columns = {steps, {.numbers = {0, 1}}}};
    make_trainable(job)->compute(batch, RandomKey(1), weights, {}, gradient);
    EXPECT_THAT(gradient, testing::Each(testing::Not(testing::IsNan())));
    return gradient[layout.tensors[2].offset];
  };
  EXPECT_EQ(fall_of_mean({.numbers = {2, 4, 6, 20}, .lengths = {3, 1}}), 1 - 8);
  EXPECT_EQ(fall_of_mean({.lengths = {0, 0}}), 0);
}

TEST(Augment, FollowsTheNoiseInTrainingAndDoesNothingOtherwise) {
  ImageModel plain(R"({ type = "augment" })");
  EXPECT_EQ(plain.train(), plain.evaluate());
  for (const char* key : {"flip_horizontal = true", "flip_vertical = true", "translate = 0.2",
                          "zoom = 0.2", "rotate = 20", "brightness = 0.2", "contrast = 0.2"}) {
    SCOPED_TRACE(key);
    ImageModel model(fmt::format(R"({{ type = "augment", {} }})", key));
    EXPECT_EQ(model.evaluate(), plain.evaluate());
    std::set<double> losses;
    for (std::uint64_t seed = 0; seed < 8; ++seed) losses.insert(model.train(RandomKey(seed)));
    EXPECT_GT(losses.size(), 3);
    EXPECT_TRUE(losses.contains(model.train(RandomKey(0))));
  }
}

TEST(Augment, FillsItsRangesAndStaysWithinThem) {
  const AugmentSpec spec{.flip_vertical = true, .translate = 0.1, .zoom = 0.2, .rotate = 30};
  const Augmentation augmentation(spec, "augment", {.height = 100, .width = 200});
  std::array<std::set<double>, 4> seen;
  int flips = 0;
  for (std::size_t example = 0; example < 1000; ++example) {
    const AffineMap affine = augmentation.draw(RandomKey(1), example).affine;
    seen[0].insert((affine({100, 50}).x - 100) / 20);
    seen[1].insert((affine({100, 50}).y - 50) / 10);
    seen[2].insert((std::hypot(affine.right.x, affine.right.y) - 1) / 0.2);
    seen[3].insert(std::atan2(affine.right.y, affine.right.x) / std::asin(0.5));
    flips += affine.down.y < 0 ? 1 : 0;
  }
  for (const std::set<double>& shares : seen) {
    EXPECT_NEAR(*shares.begin(), -0.99, 0.01);
    EXPECT_NEAR(*shares.rbegin(), 0.99, 0.01);
  }
  EXPECT_NEAR(flips, 500, 60);
}

TEST(ImageLayers, RefuseShapesThatDoNotFit) {
  const auto refusal = [](std::string_view keys, std::string_view before = kStem) {
    return refusal_of([&] {
      describe_model(image_job(fmt::format(R"({}, {{ name = "it", {} }})", before, keys)));
    });
  };
  EXPECT_EQ(refusal(R"(type = "conv2d", filters = 1, kernel_size = 3, dilation_rate = [1, 3])"),
            R"(layer "it" has a window of shape [3, 7], which does not fit in layer "stem" of )"
            "shape [6, 5, 3]");
  EXPECT_THAT(refusal(R"(type = "max_pool2d", pool_size = 9, padding = 1)"),
              AllOf(HasSubstr("[9, 9]"), HasSubstr("[6, 5, 3] with its padding")));
  EXPECT_THAT(refusal(R"(type = "average_pool2d", padding = 2)"), HasSubstr("nothing but padding"));
  EXPECT_THAT(refusal(R"(type = "rescale", std = [1, 2])"),
              AllOf(HasSubstr("std of shape [2]"), HasSubstr("[6, 5, 3]")));
  EXPECT_THAT(refusal(R"(type = "augment")"), HasSubstr("has no gradient"));
  EXPECT_THAT(refusal(R"(type = "upsample2d", size = 8192)"), HasSubstr("too large"));
  EXPECT_THAT(refusal(R"(type = "global_average_pool")", R"({ type = "flatten" })"),
              HasSubstr("of shape [60], and needs"));
  for (const char* keys : {R"(type = "depthwise_conv2d", kernel_size = 1)", R"(type = "augment")",
                           R"(type = "upsample2d")", R"(type = "max_pool2d")"}) {
    EXPECT_THAT(refusal(keys, R"({ type = "reshape", shape = [6, 10] })"),
                AllOf(HasSubstr("[height, width, channels]"), HasSubstr("[6, 10, 1]")));
  }
}

}  // namespace
}  // namespace holdfast::image_layers_test
