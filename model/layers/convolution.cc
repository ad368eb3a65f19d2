#include <optional>

#include "model/layers/images.h"
#include "model/layers/types.h"

namespace holdfast {
namespace {

/// y = f(x ∗ kernel + bias).
class Convolution final : public Layer {
 public:
  Convolution(const Blueprint& blueprint, const ConvolutionSpec& spec, std::size_t filters,
              bool is_depthwise)
      : step_{.sweep = sweep_over(blueprint.input(0).shape, spec.sliding, spec.dilation),
              .filters = filters,
              .is_depthwise = is_depthwise},
        function_(nonlinearity_of(spec.activation)),
        is_left_to_pool_(leaves_relu_to_pool(blueprint.graph, blueprint.node)),
        kernel_(TensorPlace::of(blueprint, 0)),
        bias_(spec.use_bias ? TensorPlace::of(blueprint, 1) : TensorPlace()),
        y_(blueprint) {
    if (slope_needs_argument(function_)) kept_sum_.emplace(blueprint);
  }

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    pass.device.images().convolve(step_, inputs[0], kernel_.in(pass.weights),
                                  bias_.in(pass.weights), sum(pass).values());
    if (activates(pass)) pass.device.activate(activating(pass));
    return y_.values(pass);
  }

  void backward(const Pass& pass, std::span<const Values> inputs, std::span<float> output_gradient,
                std::span<float> gradient) override {
    if (activates(pass)) {
      pass.device.activation_gradient(activating(pass), {output_gradient, step_.output().size()},
                                      {});
    }
    if (gradient.empty()) return;
    pass.device.images().convolve_kernel_gradient(step_, inputs[0], output_gradient,
                                                  kernel_.in(gradient), bias_.in(gradient));
  }

  void input_gradient(const Pass& pass, std::size_t /*input*/, Values output_gradient,
                      std::span<float> result) override {
    pass.device.images().convolve_input_gradient(step_, kernel_.in(pass.weights), output_gradient,
                                                 result);
  }

 private:
  bool activates(const Pass& pass) const {
    return function_ != Nonlinearity::identity && !(is_left_to_pool_ && pass.noise);
  }
  Matrix sum(const Pass& pass) const { return (kept_sum_ ? *kept_sum_ : y_).examples(pass); }
  Activating activating(const Pass& pass) const {
    return {.function = function_, .x = sum(pass), .y = y_.examples(pass)};
  }

  Convolving step_;
  Nonlinearity function_;
  bool is_left_to_pool_;
  TensorPlace kernel_;
  TensorPlace bias_;
  ExampleArray y_;
  /// Most activations overwrite their argument instead.
  std::optional<ExampleArray> kept_sum_;
};

void plan_convolution(const ConvolutionSpec& spec, std::uint32_t filters, bool is_depthwise,
                      NodeDraft& draft) {
  const Convolving step{.sweep = plan_sweep(draft, spec.sliding, spec.dilation),
                        .filters = filters,
                        .is_depthwise = is_depthwise};
  const Shape output = shape_of(step.output());
  draft.set_shape(output);
  draft.add_kernel(
      "kernel", {spec.sliding.size[0], spec.sliding.size[1], draft.input().shape.back(), filters},
      spec.kernel_initializer);
  if (spec.use_bias) draft.add_bias("bias", {output.back()});
}

}  // namespace

void plan(const Conv2dSpec& spec, NodeDraft& draft) {
  plan_convolution(spec, spec.filters, /*is_depthwise=*/false, draft);
}

std::unique_ptr<Layer> make_layer(const Conv2dSpec& spec, const Blueprint& blueprint) {
  return std::make_unique<Convolution>(blueprint, spec, spec.filters, /*is_depthwise=*/false);
}

void plan(const DepthwiseConv2dSpec& spec, NodeDraft& draft) {
  plan_convolution(spec, spec.depth_multiplier, /*is_depthwise=*/true, draft);
}

std::unique_ptr<Layer> make_layer(const DepthwiseConv2dSpec& spec, const Blueprint& blueprint) {
  return std::make_unique<Convolution>(blueprint, spec, spec.depth_multiplier,
                                       /*is_depthwise=*/true);
}

}  // namespace holdfast
