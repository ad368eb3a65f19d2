#include "compute/cuda/gpu_ops.h"

#include <algorithm>
#include <vector>

#include "compute/cuda/gpu_context.h"
#include "compute/cuda/gpu_convolution.h"
#include "core/base/error.h"

namespace holdfast {
namespace {

using Scratch = GpuContext::Scratch;

template <class... Spans>
void expect_columns(ConstMatrix x, Spans... spans) {
  expect(((spans.size() == x.columns()) && ...), "there is a value for each column");
}

PoolWindows windows_of(const PoolOp& step, std::size_t x_size, std::size_t y_size) {
  for (const AxisGeometry& along : {step.geometry.down, step.geometry.across}) {
    expect(along.dilation == 1 && std::max(along.before, along.after) < along.taps,
           "every window holds some of the image");
  }
  expect(x_size * step.output().size() == y_size * step.geometry.input.size(),
         "each image has its result");
  return {GpuWindow::of(step.geometry, step.output()), step.reduction};
}

AnchorQuota quota_of(std::span<const AnchorTarget> targets, double negatives_per_positive) {
  const auto positives = std::ranges::count_if(
      targets, [](const AnchorTarget& target) { return target.label > AnchorTarget::kBackground; });
  const double divisor = std::max(static_cast<double>(positives), 1.0);
  return {.negatives = static_cast<GpuIndex>(std::min(std::ceil(negatives_per_positive * divisor),
                                                      static_cast<double>(targets.size()))),
          .share = static_cast<float>(1 / divisor)};
}

class GpuImageOps final : public ImageOps {
 public:
  explicit GpuImageOps(GpuContext& context) : context_(context), convolutions_(context) {}

  void convolve(const ConvolutionOp& step, std::span<const float> x, std::span<const float> kernel,
                std::span<const float> bias, std::span<float> y) override {
    convolutions_.convolve(step, DnnProblem::Result::y, {x, kernel, bias, y, y});
  }

  void convolve_kernel_gradient(const ConvolutionOp& step, std::span<const float> x,
                                std::span<const float> gradient, std::span<float> kernel_gradient,
                                std::span<float> bias_gradient) override {
    convolutions_.convolve(step, DnnProblem::Result::w,
                           {x, kernel_gradient, {}, gradient, kernel_gradient});
    if (bias_gradient.empty()) return;
    const ConstMatrix pixels(gradient, step.output().channels);
    expect_columns(pixels, bias_gradient);
    context_.sum_columns(pixels, {.floats = context_.at(bias_gradient)});
  }

  void convolve_input_gradient(const ConvolutionOp& step, std::span<const float> kernel,
                               std::span<const float> gradient,
                               std::span<float> x_gradient) override {
    convolutions_.convolve(step, DnnProblem::Result::x,
                           {x_gradient, kernel, {}, gradient, x_gradient});
  }

  void pool(const PoolOp& step, std::span<const float> x, std::span<float> y) override {
    const PoolWindows windows = windows_of(step, x.size(), y.size());
    context_.launch(windows.way.output.quads_in(y.size()),
                    PoolKernel{windows, context_.at(x), context_.at(y)});
  }

  void pool_gradient(const PoolOp& step, std::span<const float> x, std::span<const float> y,
                     std::span<const float> gradient, std::span<float> x_gradient) override {
    expect(step.reduction != Reduction::max ||
               (x.size() == x_gradient.size() && y.size() == gradient.size()),
           "a gradient has the shape of its subject");
    const PoolWindows windows = windows_of(step, x_gradient.size(), gradient.size());
    Scratch scratch(context_);
    GpuIndex* sources = nullptr;
    if (step.reduction == Reduction::max) {
      sources = scratch.take<GpuIndex>(y.size());
      context_.launch(windows.way.output.quads_in(y.size()),
                      FindMaximaKernel{windows, context_.at(x), context_.at(y), sources});
    }
    context_.launch(
        windows.way.input.quads_in(x_gradient.size()),
        PoolGradientKernel{windows, sources, context_.at(gradient), context_.at(x_gradient)});
  }

  void moments(ConstMatrix x, std::span<float> mean, std::span<float> variance) override {
    expect_columns(x, mean, variance);
    context_.sum_columns({.values = context_.at(x), .factors = context_.at(x)}, x.rows(),
                         x.columns(),
                         {.values = {context_.at(mean)},
                          .products = {context_.at(variance)},
                          .factor = per_row_of(x),
                          .is_central = true});
  }

  void standardize(const StandardizeOp& step, ConstMatrix x, Matrix y) override {
    context_.launch(y.values().size(),
                    StandardizeKernel{scales_of(step, x, y), context_.at(x), context_.at(y)});
  }

  void standardize_gradient(const StandardizeOp& step, Matrix gradient) override {
    context_.launch(gradient.values().size(),
                    StandardizeGradientKernel{.scales = scales_of(step, gradient, gradient),
                                              .gradient = context_.at(gradient)});
  }

  void standardize_tensor_gradients(const StandardizeOp& step, ConstMatrix x, ConstMatrix gradient,
                                    std::span<float> gamma_gradient,
                                    std::span<float> beta_gradient) override {
    expect_columns(x, gamma_gradient, beta_gradient);
    const ColumnScales scales = scales_of(step, x, gradient);
    context_.sum_columns(
        {.values = context_.at(gradient), .factors = context_.at(x), .centre = scales.mean},
        x.rows(), x.columns(),
        {.values = {context_.at(beta_gradient)},
         .products = {context_.at(gamma_gradient)},
         .variance = scales.variance,
         .epsilon = scales.epsilon});
  }

  void standardize_batch_gradient(const StandardizeOp& step, ConstMatrix x,
                                  std::span<const float> gamma_gradient,
                                  std::span<const float> beta_gradient, Matrix gradient) override {
    expect_columns(x, gamma_gradient, beta_gradient);
    context_.launch(gradient.values().size(),
                    StandardizeGradientKernel{.scales = scales_of(step, x, gradient),
                                              .x = context_.at(x),
                                              .gamma_gradient = context_.at(gamma_gradient),
                                              .beta_gradient = context_.at(beta_gradient),
                                              .per_row = static_cast<float>(per_row_of(x)),
                                              .gradient = context_.at(gradient)});
  }

  void scaled_difference(std::span<const float> a, std::span<const float> b, double factor,
                         std::span<float> result) override {
    expect(a.size() == b.size() && a.size() == result.size(), "the vectors are of one length");
    context_.launch(a.size(),
                    DifferenceKernel{context_.at(a), context_.at(b), factor, context_.at(result)});
  }

  void distort(const ImageShape& shape, std::span<const Distortion> distortions,
               std::span<const float> x, std::span<float> y) override {
    expect(x.size() == y.size() && x.size() == distortions.size() * shape.size(),
           "each image has its distortion and its result");
    resamplings_.clear();
    for (const auto& [affine, contrast, brightness] : distortions) {
      resamplings_.push_back({.back = affine.inverse(),
                              .gain = static_cast<float>(brightness * contrast),
                              .lift = static_cast<float>(brightness * (1 - contrast) /
                                                         static_cast<double>(shape.size()))});
    }
    Scratch scratch(context_);
    float* sums = nullptr;
    if (std::ranges::any_of(resamplings_, [](const Resampling& it) { return it.lift != 0; })) {
      sums = scratch.take<float>(distortions.size());
      context_.launch(distortions.size(),
                      RowSumsKernel{context_.at(x), gpu_index(shape.size()), sums});
    }
    context_.launch(y.size(),
                    DistortKernel{PixelGrid::of(shape), scratch.upload<Resampling>(resamplings_),
                                  sums, context_.at(x), context_.at(y)});
  }

  void score_anchors(const AnchorLossOp& step, std::span<float> losses,
                     std::span<float> gradient) override {
    const std::size_t rows = step.predictions.rows();
    expect(rows == losses.size() * step.anchors && step.targets.size() == rows &&
               (gradient.empty() || gradient.size() == step.predictions.values().size()),
           "each anchor of each example has a prediction and a target");
    quotas_.clear();
    for (std::size_t first = 0; first < rows; first += step.anchors) {
      quotas_.push_back(
          quota_of(step.targets.subspan(first, step.anchors), step.negatives_per_positive));
    }
    Scratch scratch(context_);
    const AnchorWork work{.predictions = context_.at(step.predictions),
                          .width = gpu_index(step.predictions.columns()),
                          .anchors = gpu_index(step.anchors),
                          .targets = scratch.upload(step.targets),
                          .quotas = scratch.upload<AnchorQuota>(quotas_),
                          .log_sums = scratch.take<float>(rows),
                          .ranks = scratch.take<std::uint64_t>(rows),
                          .thresholds = scratch.take<std::uint64_t>(losses.size())};
    auto* terms = scratch.take<float>(rows);
    if (!gradient.empty())
      context_.gpu().zero(GpuQueue::compute, context_.at(gradient), gradient.size_bytes());
    context_.launch(rows, RankAnchorsKernel{work});
    context_.launch(losses.size(), AnchorThresholdKernel{work});
    context_.launch(rows, AnchorLossKernel{work, static_cast<float>(step.box_weight), terms,
                                           context_.at(gradient)});
    context_.launch(losses.size(), RowSumsKernel{terms, work.anchors, context_.at(losses)});
  }

  void scale_rows(ConstMatrix x, std::span<const float> factors, Matrix y) override {
    expect(same_shape(x, y) && factors.size() == x.rows(), "each row has a factor");
    context_.launch(y.values().size(), ScaleRowsKernel{context_.at(x), context_.at(factors),
                                                       gpu_index(x.columns()), context_.at(y)});
  }

 private:
  static double per_row_of(ConstMatrix x) {
    return 1 / static_cast<double>(std::max<std::size_t>(x.rows(), 1));
  }

  ColumnScales scales_of(const StandardizeOp& step, ConstMatrix x, ConstMatrix y) const {
    expect(same_shape(x, y), "standardizing keeps the shape");
    expect_columns(x, step.mean, step.variance, step.gamma, step.beta);
    return {.mean = context_.at(step.mean),
            .variance = context_.at(step.variance),
            .epsilon = static_cast<float>(step.epsilon),
            .gamma = context_.at(step.gamma),
            .beta = context_.at(step.beta),
            .columns = gpu_index(x.columns())};
  }

  GpuContext& context_;
  GpuConvolutions convolutions_;
  std::vector<Resampling> resamplings_;
  std::vector<AnchorQuota> quotas_;
};

}  // namespace

std::unique_ptr<ImageOps> make_gpu_image_ops(GpuContext& context) {
  return std::make_unique<GpuImageOps>(context);
}

}  // namespace holdfast
