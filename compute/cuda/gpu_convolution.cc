#include "compute/cuda/gpu_convolution.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "compute/cuda/winograd.h"
#include "core/base/error.h"

namespace holdfast {
namespace {

using Result = DnnProblem::Result;
using Scratch = GpuContext::Scratch;

/// cuDNN pads both sides alike. What one side has more is added to the image itself.
DnnProblem::Axis axis_of(const AxisGeometry& along, std::size_t extent) {
  const std::size_t padding = std::min(along.before, along.after);
  return {.extent = static_cast<int>(extent + along.before + along.after - (2 * padding)),
          .stops = static_cast<int>(along.stops(extent)),
          .taps = static_cast<int>(along.taps),
          .stride = static_cast<int>(along.stride),
          .dilation = static_cast<int>(along.dilation),
          .padding = static_cast<int>(padding)};
}

/// How the layers' images lie within those that cuDNN has.
struct Framing {
  ImageShape own;
  ImageShape padded;
  std::size_t top = 0;
  std::size_t left = 0;
};

GpuNumbers images_for_cudnn(GpuContext& context, Scratch& scratch, std::span<const float> values,
                            const Framing& framing) {
  const auto& [own, padded, top, left] = framing;
  if (own == padded) return context.factors_at(values, scratch);
  const std::size_t count = values.size() / own.size() * padded.size();
  const TensorForm form{
      TensorForm::Kind::padded_images,
      {own.height, own.width, own.channels, padded.height, padded.width, top, left}};
  return context.converted(values, form, count, scratch, [&](GpuNumbers room) {
    context.launch(
        count, ReframeKernel{context.numbers_at(values), PixelGrid::of(framing.own), room,
                             PixelGrid::of(framing.padded), -static_cast<std::int32_t>(framing.top),
                             -static_cast<std::int32_t>(framing.left)});
  });
}

void transpose(GpuContext& context, GpuNumbers from, std::size_t rows, std::size_t columns,
               GpuNumbers to) {
  const TransposeKernel kernel{from, gpu_index(rows), gpu_index(columns), to};
  context.launch(kernel.count(), kernel);
}

bool convolve_by_cudnn(GpuContext& context, const ConvolutionOp& step, Result result,
                       const ConvolvedTensors& tensors) {
  const auto& [input, down, across] = step.geometry;
  const std::size_t images = tensors.x.size() / input.size();
  const DnnProblem problem{.result = result,
                           .type = context.factors(),
                           .images = static_cast<int>(images),
                           .channels = static_cast<int>(input.channels),
                           .filters = static_cast<int>(step.filters),
                           .down = axis_of(down, input.height),
                           .across = axis_of(across, input.width)};
  const Framing framing{.own = input,
                        .padded = {static_cast<std::size_t>(problem.down.extent),
                                   static_cast<std::size_t>(problem.across.extent), input.channels},
                        .top = down.before - problem.down.padding,
                        .left = across.before - problem.across.padding};
  const bool is_cropped = result == Result::x && framing.own != framing.padded;
  const std::size_t weights = step.kernel_size();
  const std::size_t each = weights / step.filters;

  Scratch scratch(context);
  const GpuNumbers destination = context.numbers_at(tensors.result);
  const bool is_direct = problem.type == FactorType::fp32 && result != Result::w && !is_cropped &&
                         is_aligned(destination.data);
  const std::size_t count = is_cropped ? images * framing.padded.size() : tensors.result.size();
  const GpuNumbers room = is_direct ? destination : scratch.take(count, problem.type);
  DnnTensors theirs{room.data, room.data, room.data};
  if (result != Result::x) theirs.x = images_for_cudnn(context, scratch, tensors.x, framing).data;
  if (result != Result::y) theirs.y = context.factors_at(tensors.y, scratch).data;
  if (result != Result::w) {
    // Keras has the filters last, and cuDNN first.
    const auto turn = [&](GpuNumbers to) {
      transpose(context, context.numbers_at(tensors.kernel), each, step.filters, to);
    };
    theirs.w = context
                   .converted(tensors.kernel, {TensorForm::Kind::filters_first, {each}}, weights,
                              scratch, turn)
                   .data;
  }
  if (!context.gpu().convolve(problem, theirs)) return false;

  if (result == Result::w) {
    transpose(context, room, step.filters, each, destination);
  } else if (is_cropped) {
    context.launch(tensors.x.size(),
                   ReframeKernel{room, PixelGrid::of(framing.padded), destination,
                                 PixelGrid::of(input), static_cast<std::int32_t>(framing.top),
                                 static_cast<std::int32_t>(framing.left)});
  } else if (!is_direct) {
    context.launch(count, ConvertKernel{room, destination});
  }
  if (tensors.bias.empty()) return true;
  float* sums = context.at(tensors.result);
  context.launch(count, ActivateKernel{Nonlinearity::identity,
                                       {sums, context.at(tensors.bias), gpu_index(step.filters)},
                                       sums});
  return true;
}

void convolve_plainly(GpuContext& context, const ConvolutionOp& step, Result result,
                      const ConvolvedTensors& tensors) {
  const FilterBank bank{GpuWindow::of(step.geometry, step.output()), gpu_index(step.filters),
                        step.is_depthwise};
  const float* x = context.at(tensors.x);
  const float* kernel = context.at(tensors.kernel);
  const float* y = context.at(tensors.y);
  float* to = context.at(tensors.result);
  if (result == Result::y) {
    context.launch(tensors.y.size(), ConvolveKernel{bank, x, kernel, context.at(tensors.bias), to});
  } else if (result == Result::x) {
    context.launch(tensors.x.size(), InputGradientKernel{bank, kernel, y, to});
  } else {
    const GpuIndex weights = gpu_index(step.kernel_size());
    const std::size_t pixels = tensors.y.size() / step.output().channels;
    const GpuIndex rows = gpu_index(pixels / step.output().width);
    constexpr GpuIndex kThreadsToFillAGpu = 1U << 17U;
    const GpuIndex parts = std::clamp(kThreadsToFillAGpu / weights, 1U, rows);
    Scratch scratch(context);
    auto* partials = scratch.take<float>(std::size_t{parts} * weights);
    context.launch(parts * weights,
                   FilterGradientKernel{bank, x, y, rows, weights, parts, partials});
    context.sum_columns({.values = partials}, parts, weights, {.values = {to}});
  }
}

std::string complaint_about(const ConvolutionOp& step) {
  const auto& [input, down, across] = step.geometry;
  return fmt::format(
      "the convolution of [{}, {}, {}] by a kernel of [{}, {}, {}, {}] with strides [{}, {}] uses "
      "a plain and slow kernel: {}",
      input.height, input.width, input.channels, down.taps, across.taps, input.channels,
      step.filters, down.stride, across.stride,
      step.is_depthwise ? "it is depthwise" : "cuDNN has no deterministic way");
}

}  // namespace

void GpuConvolutions::convolve(const ConvolutionOp& step, Result result,
                               const ConvolvedTensors& tensors) {
  const std::size_t images = tensors.x.size() / step.geometry.input.size();
  expect(images > 0 && tensors.x.size() == images * step.geometry.input.size() &&
             tensors.y.size() == images * step.output().size() &&
             tensors.kernel.size() == step.kernel_size() &&
             (tensors.bias.empty() || tensors.bias.size() == step.output().channels),
         "a convolution's tensors fit each other");
  if (context_.factors() == FactorType::fp32 && suits_winograd(step, images)) {
    return convolve_by_winograd(context_, step, result, tensors);
  }
  // A depthwise convolution has too little arithmetic for tensor cores to matter.
  if (!step.is_depthwise && convolve_by_cudnn(context_, step, result, tensors)) return;
  if (named_.insert(step).second) context_.log(complaint_about(step));
  convolve_plainly(context_, step, result, tensors);
}

}  // namespace holdfast
