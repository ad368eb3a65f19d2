// Convolutions of the sizes for which the libraries choose their fast ways, against doubles.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>

#include "compute/cuda/gpu_device.h"
#include "compute/image_ops.h"
#include "tests/gpu/comparison.h"
#include "tests/gpu/emulated_gpu.h"
#include "tests/support/floats.h"

namespace holdfast::convolutions_test {
namespace {

using Floats = std::vector<float>;

/// x, the kernel and y, or their gradients.
using Tensors = std::array<Floats, 3>;

/// Element `index` of the tensor `result`, from the other two.
double exact_element(const ConvolutionOp& step, const Tensors& of, std::size_t result,
                     std::size_t index) {
  const auto& [input, down, across] = step.geometry;
  const ImageShape output = step.output();
  const ImageShape kernel{across.taps, input.channels, step.filters};
  const ImageShape shape = std::array{input, kernel, output}[result];
  const std::array own{index / shape.size(), index / shape.channels / shape.width % shape.height,
                       index / shape.channels % shape.width, index % shape.channels};
  double sum = 0;
  const auto add = [&](std::size_t image, std::size_t row, std::size_t column, std::size_t tap,
                       std::size_t channel, std::size_t filter) {
    const std::size_t h = (row * down.stride) + (tap / across.taps) - down.before;
    const std::size_t w = (column * across.stride) + (tap % across.taps) - across.before;
    if (h >= input.height || w >= input.width || row >= output.height || column >= output.width)
      return;
    const std::array at{
        (((((image * input.height) + h) * input.width) + w) * input.channels) + channel,
        (((tap * input.channels) + channel) * step.filters) + filter,
        (((((image * output.height) + row) * output.width) + column) * step.filters) + filter};
    const std::size_t a = (result + 1) % 3;
    const std::size_t b = (result + 2) % 3;
    if (at[result] == index) sum += static_cast<double>(of[a][at[a]]) * of[b][at[b]];
  };
  if (result == 1) {
    for (std::size_t pixel = 0; pixel < of[2].size() / step.filters; ++pixel) {
      add(pixel / output.width / output.height, pixel / output.width % output.height,
          pixel % output.width, (own[0] * across.taps) + own[1], own[2], own[3]);
    }
    return sum;
  }
  for (std::size_t tap = 0; tap < down.taps * across.taps; ++tap) {
    const std::size_t row = (own[1] + down.before - (tap / across.taps)) / down.stride;
    const std::size_t column = (own[2] + across.before - (tap % across.taps)) / across.stride;
    for (std::size_t other = 0; other < (result == 0 ? step.filters : input.channels); ++other) {
      result == 0 ? add(own[0], row, column, tap, own[3], other)
                  : add(own[0], own[1], own[2], tap, other, own[3]);
    }
  }
  return sum;
}

/// The root of the mean square error of a sample, over that of its values.
double error_of(const ConvolutionOp& step, const Tensors& given, std::size_t result,
                std::span<const float> actual) {
  double errors = 0;
  double squares = 0;
  for (std::uint64_t draw = 0; draw < 200; ++draw) {
    const std::size_t index = RandomKey(1).below(actual.size(), draw);
    const double exact = exact_element(step, given, result, index);
    errors += std::pow(actual[index] - exact, 2);
    squares += exact * exact;
  }
  return std::sqrt(errors / squares);
}

void expect_accuracy(Device& device, const ConvolutionOp& step, std::size_t images,
                     double tolerance) {
  Tensors given{random_floats(images * step.geometry.input.size(), 1),
                random_floats(step.kernel_size(), 2),
                random_floats(images * step.output().size(), 3)};
  // As after a ReLU.
  for (float& value : given[0]) value = std::max(value, 0.0F);
  const Trial trial = [&](Device& on, Stock& stock) {
    const std::array results{stock.floats(given[0].size()), stock.floats(given[1].size()),
                             stock.floats(given[2].size())};
    const std::array factors{stock.of(given[0]), stock.of(given[1]), stock.of(given[2])};
    on.images().convolve(step, factors[0], factors[1], {}, results[2]);
    on.images().convolve_kernel_gradient(step, factors[0], factors[2], results[1], {});
    on.images().convolve_input_gradient(step, factors[1], factors[2], results[0]);
  };
  const auto actual = outcome_of(trial, device);
  const auto again = outcome_of(trial, device);
  for (std::size_t result = 0; result < given.size(); ++result) {
    SCOPED_TRACE(fmt::format("{} channels, {} taps, tensor {}", step.geometry.input.channels,
                             step.geometry.down.taps, result));
    const auto values = std::span(actual[result]).last(given[result].size());
    EXPECT_TRUE(std::ranges::all_of(values, [](float value) { return std::isfinite(value); }));
    EXPECT_LT(error_of(step, given, result, values), tolerance);
    EXPECT_TRUE(same_bytes(actual[result], again[result]));
  }
}

ConvolutionOp square(std::size_t side, std::size_t channels, std::size_t filters, std::size_t taps,
                     std::size_t stride) {
  const AxisGeometry along{.taps = taps, .stride = stride, .before = taps / 2, .after = taps / 2};
  return {{{side, side, channels}, along, along}, filters};
}

// TF32 would have errors of 3e-4.
TEST(GpuConvolutions, KeepTheDigitsOfTheirTypeAndRepeatTheirBytes) {
  const bool is_real = std::getenv("HOLDFAST_TEST_GPUS") != nullptr;
  const DeviceKind kind = gpus_to_test().front();
  for (const auto& [type, tolerance] :
       {std::pair(FactorType::fp32, 1e-5), {FactorType::bf16, 6e-3}}) {
    const auto device = make_gpu_device(kind.open(), type);
    expect_accuracy(*device, {{{7, 16, 32}, {.taps = 3, .before = 2}, {.taps = 3, .after = 1}}, 35},
                    8, tolerance);
    expect_accuracy(*device, square(3, 36, 32, 3, 1), 65, tolerance);
    // Those of ResNet-18, which would take an emulated GPU minutes.
    for (const ConvolutionOp& step :
         {square(96, 3, 64, 7, 2), square(24, 64, 64, 3, 1), square(24, 64, 128, 3, 2),
          square(12, 128, 256, 1, 2), square(3, 512, 512, 3, 1)}) {
      if (is_real) expect_accuracy(*device, step, 128, tolerance);
    }
  }
}

TEST(GpuConvolutions, NameEachShapeThatIsSlowOnce) {
  for (const bool has_cudnn : {true, false}) {
    std::vector<std::string> lines;
    const auto device =
        make_gpu_device(make_emulated_gpu({.has_cudnn = has_cudnn}), FactorType::fp32,
                        [&](std::string_view line) { lines.emplace_back(line); });
    for (const std::size_t images : {1, 2}) {
      for (const std::size_t taps : {1, 3})
        expect_accuracy(*device, square(5, 2, 4, taps, 2), images, 1e-6);
    }
    ASSERT_EQ(lines.size(), has_cudnn ? 0 : 2);
    if (has_cudnn) continue;
    EXPECT_EQ(lines[1],
              "the convolution of [5, 5, 2] by a kernel of [3, 3, 2, 4] with strides [2, 2] uses a "
              "plain and slow kernel: cuDNN has no deterministic way");
  }
}

}  // namespace
}  // namespace holdfast::convolutions_test
