#include "compute/image_ops.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "compute/cpu/cpu_device.h"
#include "tests/support/floats.h"

namespace holdfast::image_ops_test {
namespace {

using testing::ElementsAre;
using Floats = std::vector<float>;
using Doubles = std::vector<double>;

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
constexpr std::array<std::size_t, 8> kChannels{1, 2, 3, 8, 16, 21, 32, 70};

void expect_near(std::span<const float> actual, const Doubles& expected, double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    ASSERT_NEAR(actual[i], expected[i], tolerance) << i;
  }
}

WindowGeometry random_geometry(RandomStream& random, bool for_pooling) {
  const auto along = [&] {
    const std::size_t taps = 1 + random.below(random.below(4) == 0 ? 7 : 3);
    const std::size_t margin = for_pooling || random.below(8) > 0 ? taps : taps + 3;
    return AxisGeometry{.taps = taps,
                        .stride = 1 + random.below(1 + random.below(3)),
                        .dilation = for_pooling || random.below(4) > 0 ? 1 : 2 + random.below(2),
                        .before = random.below(margin),
                        .after = random.below(margin)};
  };
  while (true) {
    WindowGeometry geometry{.input = {1 + random.below(14), 1 + random.below(34),
                                      kChannels[random.below(kChannels.size())]},
                            .down = along(),
                            .across = along()};
    if (random.below(2) == 0) geometry.across = geometry.down;
    if (geometry.output(1).size() > 0) return geometry;
  }
}

std::string to_string(const WindowGeometry& geometry) {
  const auto axis = [](std::size_t extent, const AxisGeometry& it) {
    return fmt::format("{}+{}+{} by {} taps, stride {}, dilation {}", it.before, extent, it.after,
                       it.taps, it.stride, it.dilation);
  };
  return fmt::format("{}; {}; {} channels", axis(geometry.input.height, geometry.down),
                     axis(geometry.input.width, geometry.across), geometry.input.channels);
}

/// Calls `body(input pixel, tap, output pixel)` for each tap that falls within an image.
template <class Body>
void for_each_tap(const WindowGeometry& geometry, std::size_t images, const Body& body) {
  const auto& [input, down, across] = geometry;
  const ImageShape output = geometry.output(1);
  for (std::size_t stop = 0; stop < images * output.size(); ++stop) {
    for (std::size_t tap = 0; tap < down.taps * across.taps; ++tap) {
      // Padding before the image wraps around, and so lies beyond it too.
      const std::size_t row = (stop % output.size() / output.width * down.stride) +
                              (tap / across.taps * down.dilation) - down.before;
      const std::size_t column = (stop % output.width * across.stride) +
                                 (tap % across.taps * across.dilation) - across.before;
      if (row >= input.height || column >= input.width) continue;
      body((((stop / output.size() * input.height) + row) * input.width) + column, tap, stop);
    }
  }
}

/// A convolution with random tensors.
struct Trial {
  Trial(const ConvolutionOp& convolving, std::size_t count, bool has_bias)
      : step(convolving),
        images(count),
        x(random_floats(images * step.geometry.input.size(), 1)),
        kernel(random_floats(step.kernel_size(), 2)),
        bias(random_floats(has_bias ? step.output().channels : 0, 3)),
        gradient(random_floats(images * step.output().size(), 4)) {}

  /// y, and the gradients of x, the kernel and the bias.
  std::array<Floats, 4> compute(ImageOps& ops, std::size_t shift) const {
    const auto blank = [&](const Floats& like) {
      return ShiftedFloats(Floats(like.size(), kNaN), shift);
    };
    std::array results{blank(gradient), blank(x), blank(kernel), blank(bias)};
    ShiftedFloats own_x(x, shift);
    ShiftedFloats own_kernel(kernel, shift);
    ShiftedFloats own_gradient(gradient, shift);
    ops.convolve(step, own_x.values(), own_kernel.values(), bias, results[0].values());
    ops.convolve_input_gradient(step, own_kernel.values(), own_gradient.values(),
                                results[1].values());
    ops.convolve_kernel_gradient(step, own_x.values(), own_gradient.values(), results[2].values(),
                                 results[3].values());
    std::array<Floats, 4> copies;
    std::ranges::transform(results, copies.begin(), [](ShiftedFloats& result) {
      return Floats(result.values().begin(), result.values().end());
    });
    return copies;
  }

  std::array<Doubles, 4> by_definition() const {
    std::array results{Doubles(gradient.size()), Doubles(x.size()), Doubles(kernel.size()),
                       Doubles(bias.size())};
    const std::size_t inputs = step.geometry.input.channels;
    const std::size_t outputs = step.output().channels;
    for_each_tap(step.geometry, images, [&](std::size_t pixel, std::size_t tap, std::size_t stop) {
      for (std::size_t pair = 0; pair < inputs * step.filters; ++pair) {
        const std::size_t from = (pixel * inputs) + (pair / step.filters);
        const std::size_t to = (stop * outputs) + (pair % outputs);
        const std::size_t weight = (tap * inputs * step.filters) + pair;
        results[0][to] += x[from] * kernel[weight];
        results[1][from] += gradient[to] * kernel[weight];
        results[2][weight] += gradient[to] * x[from];
      }
    });
    for (std::size_t i = 0; i < gradient.size() && !bias.empty(); ++i) {
      results[0][i] += bias[i % outputs];
      results[3][i % outputs] += gradient[i];
    }
    return results;
  }

  ConvolutionOp step;
  std::size_t images;
  Floats x;
  Floats kernel;
  Floats bias;
  Floats gradient;
};

// oneDNN has many kernels, and picks one by the shape.
TEST(Convolutions, FollowTheDefinitionWhateverCameBeforeAndWhereverTheTensorsLie) {
  const auto device = make_cpu_device(1);
  RandomStream random{RandomKey(1)};
  for (int round = 0; round < 150; ++round) {
    ConvolutionOp step{.geometry = random_geometry(random, false),
                       .is_depthwise = random.below(3) == 0};
    step.filters =
        step.is_depthwise ? 1 + (random.below(4) / 3) : kChannels[random.below(kChannels.size())];
    const std::size_t images = 1 + random.below(3);
    const Trial trial(step, images, random.below(2) == 0);
    SCOPED_TRACE(fmt::format("{}; {} filters, depthwise: {}", to_string(step.geometry),
                             step.filters, step.is_depthwise));
    const auto first = trial.compute(device->images(), 0);
    Trial spoiler = trial;
    for (Floats* tensor : {&spoiler.x, &spoiler.kernel, &spoiler.gradient}) {
      std::ranges::fill(*tensor, kNaN);
    }
    spoiler.compute(device->images(), 0);
    const auto second = trial.compute(device->images(), 1 + random.below(15));
    const auto expected = trial.by_definition();
    for (std::size_t result = 0; result < expected.size(); ++result) {
      SCOPED_TRACE(fmt::format("result {}", result));
      expect_near(first[result], expected[result], 3e-4);
      EXPECT_TRUE(same_bytes(first[result], second[result]));
    }
  }
}

TEST(Convolutions, GiveTheSameBytesEachTimeOnSeveralThreads) {
  const AxisGeometry same{.taps = 3, .before = 1, .after = 1};
  const Trial trial({.geometry = {{12, 12, 16}, same, same}, .filters = 32}, 5, true);
  const auto first = trial.compute(make_cpu_device(3)->images(), 0);
  const auto second = trial.compute(make_cpu_device(3)->images(), 5);
  const auto expected = trial.by_definition();
  for (std::size_t result = 0; result < expected.size(); ++result) {
    expect_near(first[result], expected[result], 3e-4);
    EXPECT_TRUE(same_bytes(first[result], second[result])) << result;
  }
}

/// Runs each test with each instruction set that this processor has.
class ImageKernels : public testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  std::unique_ptr<Device> device_ = make_cpu_device(1);
  ImageOps& ops_ = device_->images();
};

INSTANTIATE_TEST_SUITE_P(Targets, ImageKernels,
                         testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

TEST_P(ImageKernels, PoolByTheDefinition) {
  RandomStream random{RandomKey(2)};
  for (int round = 0; round < 60; ++round) {
    PoolOp step{random_geometry(random, true), static_cast<Reduction>(round % 4)};
    if (round % 3 == 0) {
      // The usual window has a path of its own, if it fits an even number of pixels.
      step.geometry.down = step.geometry.across = {.taps = 2, .stride = 2};
      step.geometry.input.height = round % 9 == 0 ? 5 : 4;
      step.geometry.input.width = 6;
    }
    SCOPED_TRACE(to_string(step.geometry));
    const std::size_t channels = step.geometry.input.channels;
    Floats x = random_floats(2 * step.geometry.input.size(), 1, 3);
    // Whole numbers, so that there are ties.
    for (float& value : x) value = std::round(value);
    const Floats gradient = random_floats(2 * step.output().size(), 2);

    std::vector<std::vector<std::size_t>> windows(gradient.size());
    for_each_tap(step.geometry, 2, [&](std::size_t pixel, std::size_t /*tap*/, std::size_t stop) {
      for (std::size_t channel = 0; channel < channels; ++channel) {
        windows[(stop * channels) + channel].push_back((pixel * channels) + channel);
      }
    });
    Doubles expected(gradient.size());
    Doubles expected_gradient(x.size());
    for (std::size_t to = 0; to < windows.size(); ++to) {
      std::vector<std::size_t> window = windows[to];
      if (step.reduction == Reduction::max) {
        window = {*std::ranges::max_element(window, {}, [&](std::size_t at) { return x[at]; })};
      }
      double divisor = step.reduction == Reduction::mean ? window.size() : 1;
      if (step.reduction == Reduction::padded_mean) {
        divisor = step.geometry.down.taps * step.geometry.across.taps;
      }
      for (const std::size_t from : window) {
        expected[to] += x[from] / divisor;
        expected_gradient[from] += gradient[to] / divisor;
      }
    }

    Floats y(gradient.size(), kNaN);
    Floats x_gradient(x.size(), kNaN);
    ops_.pool(step, x, y);
    ops_.pool_gradient(step, x, y, gradient, x_gradient);
    expect_near(y, expected, 1e-5);
    expect_near(x_gradient, expected_gradient, 1e-5);
  }
}

TEST_P(ImageKernels, LetNoMaximumHideANaN) {
  const PoolOp step{{.input = {.width = 3}, .across = {.taps = 3}}};
  Floats y(3);
  ops_.pool(step, Floats{kNaN, 1, 2, 1, kNaN, 2, 1, 2, kNaN}, y);
  EXPECT_THAT(y, testing::Each(testing::IsNan()));

  constexpr AxisGeometry kByTwos{.taps = 2, .stride = 2};
  for (std::size_t place = 0; place < 4; ++place) {
    Floats x{1, 4, 3, 2};
    x[place] = kNaN;
    Floats most(1);
    ops_.pool({{{.height = 2, .width = 2}, kByTwos, kByTwos}}, x, most);
    EXPECT_TRUE(std::isnan(most[0])) << place;
  }
}

TEST_P(ImageKernels, FindMomentsFarFromZero) {
  for (const std::size_t columns : {1, 3, 16, 24, 131}) {
    for (const std::size_t rows : {1, 7, 3001}) {
      Floats x = random_floats(rows * columns, columns);
      for (std::size_t i = 0; i < x.size(); ++i) x[i] += static_cast<float>(300 + (i % columns));
      Doubles expected_mean(columns);
      Doubles expected_variance(columns);
      const auto count = static_cast<double>(rows);
      for (std::size_t i = 0; i < x.size(); ++i) expected_mean[i % columns] += x[i] / count;
      for (std::size_t i = 0; i < x.size(); ++i) {
        expected_variance[i % columns] += std::pow(x[i] - expected_mean[i % columns], 2) / count;
      }
      Floats mean(columns, kNaN);
      Floats variance(columns, kNaN);
      ops_.moments({x, columns}, mean, variance);
      expect_near(mean, expected_mean, 2e-4);
      expect_near(variance, expected_variance, 1e-6);
    }
  }
}

TEST(Distortions, MovePixelsAsTheirWarpMovesPoints) {
  const auto device = make_cpu_device(1);
  const auto distorted = [&](const Distortion& distortion) {
    Floats y(4);
    device->images().distort({2, 2, 1}, std::array{distortion}, Floats{1, 2, 3, 6}, y);
    return y;
  };
  EXPECT_THAT(distorted({}), ElementsAre(1, 2, 3, 6));
  EXPECT_THAT(distorted({{.right = {-1, 0}, .origin = {2, 0}}}), ElementsAre(2, 1, 6, 3));
  EXPECT_THAT(distorted({{.right = {0, 1}, .down = {-1, 0}, .origin = {2, 0}}}),
              ElementsAre(3, 1, 6, 2));
  EXPECT_THAT(distorted({{.origin = {0, 0.5}}}), ElementsAre(1, 2, 2, 4));
  EXPECT_THAT(distorted({{.origin = {-9, 0}}}), ElementsAre(2, 2, 6, 6));
  EXPECT_THAT(distorted({.contrast = 0.5, .brightness = 2}), ElementsAre(4, 5, 6, 9));
}

}  // namespace
}  // namespace holdfast::image_ops_test
