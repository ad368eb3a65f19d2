#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "compute/cpu/cpu_device.h"
#include "core/job/job_file.h"
#include "model/detection/anchors.h"
#include "model/detection/precision_meter.h"
#include "model/detection/view.h"
#include "model/metrics/head_sums.h"
#include "model/network.h"
#include "tests/model/sample_jobs.h"
#include "tests/support/files.h"
#include "tests/support/floats.h"

namespace holdfast::detection_test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

constexpr std::size_t kHeight = 32;
constexpr std::size_t kWidth = 48;
constexpr std::string_view kMaps = R"(
  { type = "conv2d", name = "fine", filters = 3, kernel_size = 8, strides = 8, activation = "tanh" },
  { type = "conv2d", name = "coarse", filters = 2, kernel_size = 2, strides = 2, activation = "tanh" },)";
constexpr std::string_view kHead = R"({ type = "ssd", name = "head", input = ["fine", "coarse"] })";
constexpr std::string_view kLoss = R"(loss = { type = "ssd", target = "boxes" })";

Job detector_job(std::string_view layers, std::string_view rest = kLoss) {
  const ScratchFolder folder;
  write_file(folder / "job.toml", fmt::format(R"(
    [data]
    train = "records"
    [features]
    boxes = {{ type = "boxes", count = 2 }}
    image = {{ type = "image", height = {}, width = {}, channels = 1 }}
    [model]
    layers = [{}]
    {})",
                                              kHeight, kWidth, layers, rest));
  return load_job(folder / "job.toml");
}

std::string after_maps(std::string_view head) { return fmt::format("{}{}", kMaps, head); }

Batch batch_of(const std::vector<std::vector<LabelledBox>>& images) {
  Batch batch{.size = images.size(), .columns = std::vector<Column>(2)};
  for (const std::vector<LabelledBox>& boxes : images) {
    batch.columns[0].boxes.insert(batch.columns[0].boxes.end(), boxes.begin(), boxes.end());
    batch.columns[0].lengths.push_back(boxes.size());
  }
  batch.columns[1].numbers = random_floats(images.size() * kHeight * kWidth, 7);
  batch.columns[1].frames.resize(images.size());
  return batch;
}

auto is_near(const Box& box, float error = 1e-5F) {
  return testing::FieldsAre(testing::FloatNear(box.top, error), testing::FloatNear(box.left, error),
                            testing::FloatNear(box.bottom, error),
                            testing::FloatNear(box.right, error));
}

const GraphNode& head_of(const Graph& graph) { return graph.nodes[graph.loss().prediction]; }

TEST(Anchors, AreSquareInPixelsAndCentredOnTheirPlaces) {
  const std::array maps{ImageShape{1, 2, 8}, ImageShape{1, 1, 8}};
  EXPECT_THAT(make_anchors({.sizes = {{0.5}, {1}}, .aspect_ratios = {1, 4}}, maps, {100, 200, 3}),
              ElementsAre(is_near({0.25, 0.125, 0.75, 0.375}), is_near({0.375, 0, 0.625, 0.5}),
                          is_near({0.25, 0.625, 0.75, 0.875}), is_near({0.375, 0.5, 0.625, 1}),
                          is_near({0, 0.25, 1, 0.75}), is_near({0.25, 0, 0.75, 1})));
}

TEST(Anchors, OffsetsLeadBackToTheirBox) {
  const Box anchor{0.2, 0.3, 0.6, 0.5};
  const Box box{0.1, 0.45, 0.3, 0.9};
  EXPECT_THAT(apply_offsets(anchor, offsets_between(anchor, box)), is_near(box));
}

TEST(Anchors, EveryBoxGetsOneAndCrowdsTeachNothing) {
  const std::vector<Box> anchors{{0, 0, 0.5, 0.5}, {0, 0.05, 0.5, 0.55}, {0, 0.3, 0.5, 0.8},
                                 {0.5, 0, 1, 0.5}, {0.4, 0, 1, 0.6},     {0.5, 0.5, 1, 1}};
  const std::vector<LabelledBox> boxes{{.box = {0, 0, 0.5, 0.5}, .label = 0},
                                       {.box = {0.7, 0.1, 0.75, 0.15}, .label = 1},
                                       {.box = {0.8, 0.1, 0.85, 0.15}, .label = 2},
                                       {.box = {0.5, 0.6, 1, 1}, .is_crowd = true}};
  std::vector<AnchorTarget> targets(anchors.size());
  match_anchors(anchors, boxes, 0.5, targets);
  const auto has = [](int label) { return Field(&AnchorTarget::label, label); };
  EXPECT_THAT(targets, ElementsAre(has(1), has(1), has(AnchorTarget::kBackground), has(2), has(3),
                                   has(AnchorTarget::kIgnored)));
}

TEST(SsdLoss, HasTheGradientOfFiniteDifferences) {
  const auto device = make_cpu_device(1);
  // With every negative counted, no small change can make another one the worst.
  Network network(
      build_graph(detector_job(
          after_maps(kHead),
          R"(loss = { type = "ssd", target = "boxes", negatives_per_positive = 1000, box_weight = 2, weight = 0.5 })")),
      *device);
  const Batch batch =
      batch_of({{{.box = {0.1, 0.1, 0.4, 0.3}}, {.box = {0.1, 0.2, 0.95, 0.9}, .label = 1}}, {}});
  const ParameterLayout& layout = network.graph().layout;
  std::vector<float> weights = random_weights(layout, 1);
  for (float& weight : weights) weight /= 4;
  std::vector<float> gradient(layout.size, std::numeric_limits<float>::quiet_NaN());
  network.start(batch, RandomKey(1), weights, {}, gradient);
  network.backward_to(0);
  for (const Parameter& tensor : layout.tensors) {
    for (std::size_t i = 0; i < element_count(tensor.shape); i += 13) {
      const auto loss_at = [&](float change) {
        std::vector<float> moved = weights;
        moved[tensor.offset + i] += change;
        return network.evaluate(batch, moved, {});
      };
      const double slope = (loss_at(0.01F) - loss_at(-0.01F)) / 0.02;
      EXPECT_NEAR(gradient[tensor.offset + i], slope, 0.005 + (0.01 * std::abs(slope)))
          << tensor.name << i;
    }
  }
}

TEST(SsdLoss, OfAnImageWithoutBoxesIsThatOfItsWorstAnchors) {
  const auto device = make_cpu_device(1);
  Network network(build_graph(detector_job(after_maps(kHead))), *device);
  std::vector<float> weights(network.graph().layout.size);
  EXPECT_NEAR(network.evaluate(batch_of({{}}), weights, {}), 3 * std::log(3), 1e-5);
  std::ranges::fill(weights, std::numeric_limits<float>::quiet_NaN());
  EXPECT_TRUE(std::isnan(network.evaluate(batch_of({{}}), weights, {})));
}

/// The box around the pixels that are lit.
Box lit_part(std::span<const float> image) {
  Box box{1, 1, 0, 0};
  for (std::size_t y = 0; y < kHeight; ++y) {
    for (std::size_t x = 0; x < kWidth; ++x) {
      if (image[(y * kWidth) + x] < 0.5F) continue;
      box = {std::min(box.top, static_cast<float>(y) / kHeight),
             std::min(box.left, static_cast<float>(x) / kWidth),
             std::max(box.bottom, static_cast<float>(y + 1) / kHeight),
             std::max(box.right, static_cast<float>(x + 1) / kWidth)};
    }
  }
  return box;
}

TEST(DetectorView, MovesBoxesWithTheirPixels) {
  const auto device = make_cpu_device(1);
  Network network(build_graph(detector_job(fmt::format(R"(
      {{ type = "augment", flip_horizontal = true, zoom = 0.2, rotate = 20 }},
      {{ type = "augment", flip_vertical = true, translate = 0.1 }}, {})",
                                                       after_maps(kHead)))),
                  *device);
  const Graph& graph = network.graph();
  const LabelledBox object{.box = {0.25, 0.25, 0.5, 0.5}};
  Batch batch = batch_of({{object}, {object}});
  std::ranges::fill(batch.columns[1].numbers, 0.0F);
  for (std::size_t y = kHeight / 4; y < kHeight / 2; ++y) {
    std::fill_n(&batch.columns[1].numbers[((kHeight + y) * kWidth) + (kWidth / 4)], kWidth / 4, 1);
  }
  const std::vector<float> weights(graph.layout.size);
  std::vector<float> gradient(weights.size());
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    network.start(batch, RandomKey(seed), weights, {}, gradient);
    network.backward_to(0);
    std::vector<LabelledBox> boxes{object};
    DetectorView(graph, head_of(graph)).show(batch, 1, RandomKey(seed), boxes);
    const Box lit = lit_part(network.result(graph.layers[1]).values().last(kHeight * kWidth));
    EXPECT_THAT(boxes, ElementsAre(Field(&LabelledBox::box, is_near(lit, 1.5F / kHeight)))) << seed;
  }
}

TEST(DetectorView, CutsBoxesToWhatACropLeaves) {
  const Graph graph = build_graph(detector_job(after_maps(kHead)));
  Batch batch = batch_of({{}});
  batch.columns[1].frames = {{0, -0.5, 1, 1.5}};
  std::vector<LabelledBox> boxes{
      {.box = {0, 0, 1, 0.2}}, {.box = {0, 0, 1, 0.3}}, {.box = {0, 0.2, 1, 0.5}}};
  DetectorView(graph, head_of(graph)).show(batch, 0, std::nullopt, boxes);
  EXPECT_THAT(boxes, ElementsAre(testing::FieldsAre(is_near({0, 0, 1, 0.1}), 0, true),
                                 testing::FieldsAre(is_near({0, 0, 1, 0.5}), 0, false)));
}

TEST(Detector, KeepsTheBestOfEachClassWithinTheOriginalImage) {
  const Graph graph = build_graph(detector_job(
      after_maps(R"({ type = "ssd", input = "coarse", sizes = 0.5, aspect_ratios = 1 })")));
  const std::vector<Box> anchors = DetectorView(graph, head_of(graph)).anchors();
  std::vector<float> result;
  const auto say = [&](const Box& box, float background, float first, float second) {
    const Offsets offsets = offsets_between(anchors[result.size() / 7], box);
    result.insert(result.end(), offsets.begin(), offsets.end());
    result.insert(result.end(), {std::log(background), std::log(first), std::log(second)});
  };
  say({0.25, 0, 0.5, 0.5}, 0.399, 0.6, 0.001);
  say({0.25, 0.05, 0.5, 0.55}, 0.099, 0.9, 0.001);
  say({0.25, 0, 0.5, 0.5}, 0.299, 0.001, 0.7);
  say({0.5, 0.8, 0.9, 1.2}, 0.499, 0.5, 0.001);
  say({0, 0, 0.2, 1}, 0.199, 0.8, 0.001);  // In the padding.
  say({0.25, 0, 0.5, 0.5}, NAN, NAN, NAN);
  Batch batch = batch_of({{}});
  batch.columns[1].frames = {{0.25, 0, 0.75, 1}};
  const auto is = [](const Box& box, int label, float score) {
    return testing::FieldsAre(is_near(box), label, testing::FloatNear(score, 1e-5F));
  };
  Detector detector(graph, head_of(graph));
  const std::span<const Detection> found = detector.detect({result, 7}, batch, 0);
  EXPECT_THAT(std::vector(found.begin(), found.end()),
              ElementsAre(is({0, 0.05, 0.5, 0.55}, 0, 0.9), is({0, 0, 0.5, 0.5}, 1, 0.7),
                          is({0.5, 0.8, 1, 1}, 0, 0.5)));
}

TEST(PrecisionMeter, AddsUpOverPartsOfTheData) {
  const Box left{0, 0, 1, 0.5};
  const Box right{0, 0.5, 1, 1};
  PrecisionMeter first(3, 100);
  first.add(std::vector<Detection>{{left, 0, 0.9}, {left, 0, 0.8}, {left, 2, 0.5}},
            std::vector<LabelledBox>{{left}, {right, 1}});
  PrecisionMeter second(3, 100);
  second.add(std::vector<Detection>{{left, 0, 0.95}, {right, 0, 0.7}},
             std::vector<LabelledBox>{{left, 0, true}, {right}});
  std::vector<HeadSums> both{{.boxes = first.sums()}};
  add_sums(both, std::vector<HeadSums>{{.boxes = second.sums()}});
  // Class 0 has a hit, a miss and a hit, class 1 is never found, and class 2 has no object.
  EXPECT_NEAR(mean_average_precision(Metric::map50, both[0].boxes), (51 + (50 * 2.0 / 3)) / 101 / 2,
              1e-9);
  EXPECT_TRUE(std::isnan(mean_average_precision(Metric::map, PrecisionMeter(3, 100).sums())));
}

TEST(PrecisionMeter, IsExactWithAnyNumberOfClasses) {
  constexpr std::int32_t kLast = kMaxBoxClasses - 1;
  PrecisionMeter meter(kMaxBoxClasses, 3000);
  // The scores lie close together, and the best half are the hits.
  for (int image = 0; image < 3000; ++image) {
    const Box box{0, 0, 1, image >= 1500 ? 1 : 0.1F};
    meter.add(std::vector<Detection>{{box, kLast, static_cast<float>(0.5 + (image * 1e-7))}},
              std::vector<LabelledBox>{{{0, 0, 1, 1}, kLast}});
  }
  EXPECT_NEAR(mean_average_precision(Metric::map, meter.sums()), 51.0 / 101, 1e-12);
}

TEST(Detectors, ThatCannotWorkAreRefused) {
  const auto refusal = [](std::string_view layers, std::string_view rest = kLoss) {
    return refusal_of([&] { build_graph(detector_job(layers, rest)); });
  };
  EXPECT_THAT(refusal(after_maps(R"({ type = "ssd", input = ["fine", "coarse"], sizes = [0.1] })")),
              AllOf(HasSubstr("sizes"), HasSubstr("2 inputs")));
  EXPECT_THAT(refusal(after_maps(R"({ type = "flatten" }, { type = "ssd" })")),
              AllOf(HasSubstr("ssd_1"), HasSubstr("[12]")));
  EXPECT_THAT(refusal(after_maps(R"({ type = "ssd", classes = 5 })")), HasSubstr("count = 2"));
  EXPECT_THAT(refusal(kMaps), HasSubstr(R"("coarse" is not one)"));
  EXPECT_THAT(refusal(kMaps, R"(loss = { type = "mean_squared_error", target = "boxes" })"),
              HasSubstr("names boxes"));
  EXPECT_THAT(refusal(after_maps(kHead), R"(loss = { type = "ssd", target = "image" })"),
              HasSubstr("of type boxes"));
  EXPECT_THAT(refusal(after_maps(kHead), fmt::format("{}\nmetrics = 'accuracy'", kLoss)),
              HasSubstr("map50"));
  EXPECT_THAT(
      refusal(after_maps(
          R"({ type = "dense", input = "boxes", units = 1 }, { type = "ssd", input = "fine" })")),
      HasSubstr("cannot read the boxes"));
  EXPECT_THAT(refusal(R"({ type = "augment", name = "moved", translate = 0.1 },
                         { type = "add", input = ["moved", "image"] }, { type = "ssd" })"),
              AllOf(HasSubstr("cannot tell where the boxes are"), HasSubstr("moved")));
}

TEST(InferenceBatches, ShrinkForLargeActivations) {
  EXPECT_EQ(inference_batch_size(build_graph(detector_job(after_maps(kHead)))), 256);
  EXPECT_EQ(inference_batch_size(build_graph(detector_job(
                R"({ type = "conv2d", filters = 1000, kernel_size = 1 }, { type = "ssd" })"))),
            32);
}

}  // namespace
}  // namespace holdfast::detection_test
