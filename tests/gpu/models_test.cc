// Whole models, with every type of layer, on a GPU and on the CPU.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <limits>
#include <numeric>

#include "compute/cuda/gpu_math.h"
#include "core/job/job_file.h"
#include "include/holdfast/holdfast.h"
#include "model/id_finder.h"
#include "model/model.h"
#include "model/offloaded_model.h"
#include "tests/gpu/comparison.h"
#include "tests/support/files.h"
#include "tests/support/floats.h"

namespace holdfast {
namespace {

/// y = gain · a + b.
class Gain final : public api::Layer {
 public:
  explicit Gain(api::LayerSetup& setup) {
    setup.set_output_shape(setup.input_shapes()[0]);
    setup.add_kernel("gain", {1}, api::Initializer::ones);
  }
  void forward(const api::Pass& pass, std::span<float> output) override {
    for (std::size_t i = 0; i < output.size(); ++i) {
      output[i] += (pass.tensors[0][0] * pass.inputs[0][i]) + pass.inputs[1][i];
    }
  }
  void backward(const api::Pass& pass, const api::Gradients& gradients) override {
    for (std::size_t i = 0; i < gradients.output.size(); ++i) {
      gradients.tensors[0][0] += gradients.output[i] * pass.inputs[0][i];
      gradients.inputs[0][i] += gradients.output[i] * pass.tensors[0][0];
      gradients.inputs[1][i] += gradients.output[i];
    }
  }
};

class Agreement final : public api::Loss {
 public:
  explicit Agreement(api::LossSetup& /*setup*/) {}
  float compute(api::Floats output, api::Floats target, std::span<float> gradient) override {
    std::ranges::copy(target, gradient.begin());
    return std::inner_product(output.begin(), output.end(), target.begin(), 1.0F);
  }
};

Job job_of(std::string_view text) {
  const ScratchFolder folder;
  write_file(folder / "job.toml", fmt::format("data.train = 'records'\n{}", text));
  return load_job(folder / "job.toml");
}

/// Makes a batch of so many examples, whose columns are in the order of their names.
using BatchMaker = std::function<std::vector<Column>(std::size_t size)>;

Column numbers(std::size_t count) { return {.numbers = random_floats(count, count)}; }

Column classes(std::size_t size, int count) {
  Column column;
  for (std::size_t i = 0; i < size; ++i) column.classes.push_back(static_cast<int>(i * 5) % count);
  return column;
}

/// From 0 to 3 of something for each of `count` owners.
std::vector<std::uint32_t> lengths(std::size_t count) {
  std::vector<std::uint32_t> all(count);
  for (std::size_t i = 0; i < count; ++i) all[i] = RandomKey(count).below(4, i);
  return all;
}

std::size_t total(const std::vector<std::uint32_t>& lengths) {
  return std::accumulate(lengths.begin(), lengths.end(), std::size_t{0});
}

Column ids(std::size_t fields) {
  Column column{.lengths = lengths(fields)};
  for (std::size_t i = 0; i < total(column.lengths); ++i) {
    column.ids.push_back(RandomKey(0).bits(RandomKey(fields).below(9, i)));
  }
  return column;
}

/// With variances that are positive.
std::vector<float> weights_for(const ParameterLayout& layout, std::uint64_t seed) {
  std::vector<float> weights(layout.whole_size());
  for (const Parameter& tensor : layout.all_tensors()) {
    const float centre = tensor.name.ends_with("variance") ? 1 : 0;
    std::ranges::transform(random_floats(element_count(tensor.shape), seed + tensor.offset, 0.5),
                           &weights[tensor.offset], [&](float value) { return centre + value; });
  }
  return weights;
}

/// The loss, the gradient, and those of the tables' rows. Each piece of the gradient is taken as
/// soon as the model calls it final. With `math`, the weights and the gradient are in its memory.
std::vector<std::vector<float>> outcome_of(Trainable& model, const ParameterLayout& layout,
                                           const Batch& batch, std::span<const float> weights,
                                           VectorMath* math = nullptr) {
  std::vector<Lookup> lookups;
  IdFinder().find(layout.tables, batch, lookups);
  for (Lookup& lookup : lookups) lookup.rows = random_floats(lookup.rows.size(), 3);
  std::vector gradient(layout.size, std::numeric_limits<float>::quiet_NaN());
  std::shared_ptr<Buffer> sums;
  if (math != nullptr) {
    sums = math->allocate(layout.size, Memory::heap);
    math->upload(gradient, sums->values());
  }
  model.start(batch, RandomKey(5), weights, lookups, sums ? sums->values() : gradient);
  std::vector<std::vector<float>> all{{}, gradient};
  for (std::size_t end = layout.size; end > 0;) {
    const std::size_t begin = model.backward_to(end - 1);
    if (sums) {
      math->wait(math->fence());
      math->download(sums->values(), gradient);
    }
    std::copy(gradient.begin() + begin, gradient.begin() + end, all[1].begin() + begin);
    end = begin;
  }
  all[0] = {static_cast<float>(model.finish().loss)};
  for (const Lookup& lookup : lookups) all.push_back(lookup.gradient.values);
  return all;
}

/// Over batches that shrink and grow, and weights that change in place.
void expect_model_as_on_cpu(std::string_view text, const BatchMaker& columns) {
  constexpr std::size_t kPieceFloats = 32;
  const Job job = job_of(text);
  const ParameterLayout layout = describe_model(job).layout;
  std::vector<float> whole = weights_for(layout, 0);
  const std::vector<float> frozen(whole.begin() + layout.size, whole.end());
  const std::span<const float> weights = std::span(whole).first(layout.size);
  const auto cpu = make_trainable(job, frozen);
  const auto make_rounding = [&] {
    return make_offloaded_model(job, frozen, gpus_to_test().front().make(FactorType::bf16));
  };
  const auto rounding = make_rounding();
  for (std::uint64_t seed = 0; const std::size_t size : {7, 7, 3}) {
    // It must not use what it has rounded before.
    std::ranges::copy(weights_for(layout, ++seed), whole.begin());
    const Batch batch{.size = size, .columns = columns(size)};
    EXPECT_EQ(outcome_of(*rounding, layout, batch, weights),
              outcome_of(*make_rounding(), layout, batch, weights));
  }
  for (const DeviceKind& kind : gpus_to_test()) {
    const auto gpu = make_offloaded_model(job, frozen, kind.make(FactorType::fp32), kPieceFloats);
    const std::shared_ptr<Accelerator> shared = kind.open();
    const auto math = make_gpu_math(shared, GpuQueue::compute);
    const auto held = math->allocate(layout.size, Memory::heap);
    const auto resident = make_trainable(job, frozen, ModelGpu{shared, /*holds_weights=*/true});
    for (const std::size_t size : {5, 3, 40}) {
      std::ranges::copy(weights_for(layout, size), whole.begin());
      math->upload(weights, held->values());
      if (size > 5) {
        gpu->hold_weights(weights);
        resident->hold_weights(held->values());
      }
      const Batch batch{.size = size, .columns = columns(size)};
      const auto expected = outcome_of(*cpu, layout, batch, weights);
      const auto actual = outcome_of(*gpu, layout, batch, weights);
      EXPECT_EQ(actual, outcome_of(*gpu, layout, batch, weights));
      EXPECT_EQ(actual, outcome_of(*resident, layout, batch, held->values(), math.get()));
      for (std::size_t part = 0; part < expected.size(); ++part) {
        SCOPED_TRACE(fmt::format("{}, {} examples, part {}", kind.name, size, part));
        EXPECT_GT(std::inner_product(expected[part].begin(), expected[part].end(),
                                     expected[part].begin(), 0.0),
                  0);
        expect_close(actual[part], expected[part], 2e-4);
      }
    }
  }
}

TEST(GpuModels, DenseLayersWithWeighedExamplesAndSeveralLosses) {
  expect_model_as_on_cpu(R"(
    [features]
    label = { type = "class", count = 3 }
    w = { type = "number" }
    x = { type = "number", shape = [6] }
    [model]
    layers = [
      { type = "dense", name = "a", input = "x", units = 6, activation = "gelu" },
      { type = "dropout", rate = 0.3 },
      { type = "dense", units = 6, activation = "softmax", frozen = true },
      { type = "layer_norm", name = "b" },
      { type = "add", name = "sum", input = ["a", "b", "x"] },
      { type = "activation", activation = "tanh" },
      { type = "dense", name = "logits", units = 3 }]
    loss = [{ type = "softmax_cross_entropy", input = "logits", target = "label", weight = "w" },
            { type = "mean_squared_error", input = "sum", target = "a", weight = 0.5 }])",
                         [](std::size_t size) {
                           Column weights = numbers(size);
                           for (float& weight : weights.numbers) weight += 1;
                           return std::vector{classes(size, 3), weights, numbers(size * 6)};
                         });
}

TEST(GpuModels, AugmentedImages) {
  expect_model_as_on_cpu(
      R"(
    [features]
    image = { type = "number", shape = [8, 6, 2] }
    label = { type = "class", count = 2 }
    [model]
    layers = [
      { type = "augment", input = "image", flip_horizontal = true, rotate = 20, contrast = 0.3 },
      { type = "rescale", mean = [0.1, 0.2], std = 0.5 },
      { type = "conv2d", filters = 4, kernel_size = 3, strides = 2, padding = "same", activation = "silu" },
      { type = "batch_norm" },
      { type = "upsample2d", size = 2 },
      { type = "depthwise_conv2d", kernel_size = 2, depth_multiplier = 2, activation = "tanh" },
      { type = "average_pool2d", pool_size = 2, strides = 1 },
      { type = "batch_norm", frozen = true },
      { type = "conv2d", filters = 3, kernel_size = 1 },
      { type = "max_pool2d", pool_size = 2 },
      { type = "global_average_pool" },
      { type = "dense", units = 1 }]
    loss = { type = "sigmoid_cross_entropy", target = "label" })",
      [](std::size_t size) { return std::vector{numbers(size * 96), classes(size, 2)}; });
}

TEST(GpuModels, ADetector) {
  expect_model_as_on_cpu(R"(
    [features]
    boxes = { type = "boxes", count = 2 }
    image = { type = "image", height = 8, width = 8, resize = "stretch" }
    [model]
    layers = [
      { type = "conv2d", name = "fine", input = "image", filters = 3, kernel_size = 2, strides = 2 },
      { type = "conv2d", name = "coarse", filters = 3, kernel_size = 2, strides = 2 },
      { type = "ssd", input = ["fine", "coarse"], sizes = [0.3, 0.6] }]
    loss = { type = "ssd", target = "boxes" })",
                         [](std::size_t size) {
                           Column boxes{.lengths = lengths(size)};
                           for (std::uint32_t i = 0; i < total(boxes.lengths); ++i) {
                             const float shift = 0.1F * static_cast<float>(i % 5);
                             boxes.boxes.push_back({{shift, 0.1F, shift + 0.4F, 0.6F}, i % 2});
                           }
                           Column image = numbers(size * 8 * 8 * 3);
                           image.frames.resize(size);
                           return std::vector{boxes, image};
                         });
}

TEST(GpuModels, SequencesOfAnyLength) {
  expect_model_as_on_cpu(R"(
    [features]
    steps = { type = "number", shape = [-1, 3] }
    y = { type = "number", shape = [2] }
    [model]
    layers = [
      { type = "lstm", input = "steps", units = 4, return_sequences = true },
      { type = "gru", units = 3 },
      { type = "dense", units = 2 }]
    loss = { type = "mean_squared_error", target = "y" })",
                         [](std::size_t size) {
                           Column steps = numbers(3 * total(lengths(size)));
                           steps.lengths = lengths(size);
                           return std::vector{steps, numbers(size * 2)};
                         });
}

TEST(GpuModels, TablesAndTheirInteractions) {
  expect_model_as_on_cpu(
      R"(
    [features]
    pair = { type = "id", from = ["p", "q"] }
    tags = { type = "id", separator = "|" }
    y = { type = "number" }
    [model]
    layers = [
      { type = "embedding", name = "a", input = ["tags", "pair"], dim = 3 },
      { type = "embedding", name = "b", input = "tags", table = "a", combiner = "sum" },
      { type = "linear", name = "wide", input = ["pair", "tags"] },
      { type = "fm", name = "fm", input = ["a", "b"] },
      { type = "dot_interaction", name = "dots", input = "a" },
      { type = "flatten", input = "b" },
      { type = "cross", name = "crossed", depth = 2, rank = 2 },
      { type = "concat", input = ["wide", "fm", "dots", "crossed"] },
      { type = "dense", units = 1 }]
    loss = { type = "mean_squared_error", target = "y" })",
      [](std::size_t size) { return std::vector{ids(size * 2), ids(size), numbers(size)}; });
}

TEST(GpuModels, AUsersLayersAndLossRunOnTheHost) {
  expect_model_as_on_cpu(R"(
    [features]
    x = { type = "number", shape = [4] }
    [model]
    layers = [
      { type = "dense", name = "a", input = "x", units = 4 },
      { type = "custom", class = "gain", name = "b", input = ["a", "x"] },
      { type = "custom", class = "gain", input = ["b", "a"], frozen = true },
      { type = "dense", units = 4 }]
    loss = { type = "custom", class = "agreement", target = "x" })",
                         [](std::size_t size) { return std::vector{numbers(size * 4)}; });
}

}  // namespace

void api::register_classes(Registry& registry) {
  registry.add_layer<Gain>("gain");
  registry.add_loss<Agreement>("agreement");
}

}  // namespace holdfast
