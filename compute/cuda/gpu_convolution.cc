#include "compute/cuda/gpu_convolution.h"

#include <algorithm>

#include "base/error.h"

namespace holdfast {
namespace {

using Result = DnnProblem::Result;

/// cuDNN pads both sides alike. What one side has more is added to the image itself.
DnnProblem::Axis axis_of(const Travel& travel, std::size_t extent) {
  const std::size_t padding = std::min(travel.before, travel.after);
  return {.extent = static_cast<int>(extent + travel.before + travel.after - (2 * padding)),
          .stops = static_cast<int>(travel.stops(extent)),
          .taps = static_cast<int>(travel.taps),
          .stride = static_cast<int>(travel.stride),
          .dilation = static_cast<int>(travel.dilation),
          .padding = static_cast<int>(padding)};
}

/// Images as the layers have them, and as cuDNN does. The two are one where they can be.
class DnnImages {
 public:
  /// Where the image lies in the padded one.
  struct Margin {
    std::int32_t top = 0;
    std::int32_t left = 0;
  };

  DnnImages(Workbench& bench, Workbench::Scratch& scratch, std::span<const float> values,
            const ImageShape& shape, const ImageShape& padded, Margin margin)
      : bench_(bench),
        images_(values.size() / shape.size()),
        shape_(shape),
        padded_(padded),
        margin_(margin),
        own_(bench.numbers_at(values)),
        theirs_(own_) {
    const bool is_aligned =
        reinterpret_cast<std::uintptr_t>(own_.data) % DnnTensors::kAlignment == 0;
    if (is_aligned && shape == padded && bench.factors() == FactorType::fp32) return;
    theirs_ = scratch.take(images_ * padded.size(), bench.factors());
  }

  void* data() const { return theirs_.data; }
  void hand_over() { reframe(own_, shape_, theirs_, padded_, {-margin_.top, -margin_.left}); }
  void take_back() { reframe(theirs_, padded_, own_, shape_, margin_); }

 private:
  void reframe(GpuNumbers from, const ImageShape& before, GpuNumbers to, const ImageShape& after,
               Margin corner) {
    if (from.data == to.data) return;
    if (before == after) return bench_.launch(images_ * after.size(), ConvertKernel{from, to});
    bench_.launch(images_ * after.size(),
                  ReframeKernel{from, PixelGrid::of(before), to, PixelGrid::of(after), corner.top,
                                corner.left});
  }

  Workbench& bench_;
  std::size_t images_;
  ImageShape shape_;
  ImageShape padded_;
  Margin margin_;
  GpuNumbers own_;
  GpuNumbers theirs_;
};

bool convolve_by_cudnn(Workbench& bench, const Convolving& step, Result result,
                       const ConvolvedTensors& tensors) {
  const auto& [input, down, across] = step.sweep;
  const DnnProblem problem{.result = result,
                           .type = bench.factors(),
                           .images = static_cast<int>(tensors.x.size() / input.size()),
                           .channels = static_cast<int>(input.channels),
                           .filters = static_cast<int>(step.filters),
                           .down = axis_of(down, input.height),
                           .across = axis_of(across, input.width)};
  Workbench::Scratch scratch(bench);
  DnnImages x(bench, scratch, tensors.x, input,
              {static_cast<std::size_t>(problem.down.extent),
               static_cast<std::size_t>(problem.across.extent), input.channels},
              {.top = static_cast<int>(down.before) - problem.down.padding,
               .left = static_cast<int>(across.before) - problem.across.padding});
  DnnImages y(bench, scratch, tensors.y, step.output(), step.output(), {});
  // Keras has the filters last, and cuDNN first.
  const std::size_t weights = step.kernel_size();
  const GpuIndex filters = gpu_index(step.filters);
  const GpuIndex each = gpu_index(weights / filters);
  const GpuNumbers kernel = bench.numbers_at(tensors.kernel);
  const GpuNumbers w = scratch.take(weights, problem.type);

  if (result != Result::x) x.hand_over();
  if (result != Result::y) y.hand_over();
  if (result != Result::w) bench.launch(weights, TransposeKernel{kernel, each, filters, w});
  if (!bench.gpu().convolve(problem, {.x = x.data(), .w = w.data, .y = y.data()})) return false;
  if (result == Result::x) x.take_back();
  if (result == Result::y) y.take_back();
  if (result == Result::w) bench.launch(weights, TransposeKernel{w, filters, each, kernel});

  if (tensors.bias.empty()) return true;
  auto* sums = static_cast<float*>(bench.numbers_at(tensors.y).data);
  bench.launch(
      tensors.y.size(),
      ActivateKernel{Nonlinearity::identity, {sums, bench.at(tensors.bias), filters}, sums});
  return true;
}

void convolve_plainly(Workbench& bench, const Convolving& step, Result result,
                      const ConvolvedTensors& tensors) {
  const FilterBank bank{WindowWay::of(step.sweep, step.output()), gpu_index(step.filters),
                        step.is_depthwise};
  auto* x = static_cast<float*>(bench.numbers_at(tensors.x).data);
  auto* kernel = static_cast<float*>(bench.numbers_at(tensors.kernel).data);
  auto* y = static_cast<float*>(bench.numbers_at(tensors.y).data);
  if (result == Result::y) {
    bench.launch(tensors.y.size(), ConvolveKernel{bank, x, kernel, bench.at(tensors.bias), y});
  } else if (result == Result::x) {
    bench.launch(tensors.x.size(), InputGradientKernel{bank, kernel, y, x});
  } else {
    const GpuIndex weights = gpu_index(step.kernel_size());
    const std::size_t pixels = tensors.y.size() / step.output().channels;
    const GpuIndex rows = gpu_index(pixels / step.output().width);
    constexpr GpuIndex kThreadsToFillAGpu = 1U << 17U;
    const GpuIndex parts = std::clamp(kThreadsToFillAGpu / weights, 1U, rows);
    Workbench::Scratch scratch(bench);
    auto* partials = scratch.take<float>(std::size_t{parts} * weights);
    bench.launch(parts * weights, FilterGradientKernel{bank, x, y, rows, weights, parts, partials});
    bench.sum_columns({.values = partials}, parts, weights, {.values = {kernel}});
  }
}

}  // namespace

void convolve_on_gpu(Workbench& bench, const Convolving& step, Result result,
                     const ConvolvedTensors& tensors) {
  const std::size_t images = tensors.x.size() / step.sweep.input.size();
  expect(images > 0 && tensors.x.size() == images * step.sweep.input.size() &&
             tensors.y.size() == images * step.output().size() &&
             tensors.kernel.size() == step.kernel_size() &&
             (tensors.bias.empty() || tensors.bias.size() == step.output().channels),
         "a convolution's tensors fit each other");
  // A depthwise one has too little arithmetic for tensor cores to matter.
  if (step.is_depthwise || !convolve_by_cudnn(bench, step, result, tensors)) {
    convolve_plainly(bench, step, result, tensors);
  }
}

}  // namespace holdfast
