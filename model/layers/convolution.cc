#include <optional>

#include "model/layers/images.h"
#include "model/layers/types.h"

namespace holdfast {
namespace {

/// y = f(x ∗ kernel + bias).
class Convolution final : public Layer {
 public:
  Convolution(const LayerContext& context, const ConvolutionSpec& spec, std::size_t filters,
              bool is_depthwise)
      : step_{.geometry = window_geometry(context.input(0).shape, spec.sliding, spec.dilation),
              .filters = filters,
              .is_depthwise = is_depthwise},
        function_(nonlinearity_of(spec.activation)),
        is_left_to_pool_(leaves_relu_to_pool(context.graph, context.node)),
        kernel_(TensorPlace::of(context, 0)),
        bias_(spec.use_bias ? TensorPlace::of(context, 1) : TensorPlace()),
        y_(context) {
    if (slope_needs_argument(function_)) kept_argument_.emplace(context);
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
  Matrix sum(const Pass& pass) const {
    return (kept_argument_ ? *kept_argument_ : y_).examples(pass);
  }
  ActivationOp activating(const Pass& pass) const {
    return {.function = function_, .x = sum(pass), .y = y_.examples(pass)};
  }

  ConvolutionOp step_;
  Nonlinearity function_;
  bool is_left_to_pool_;
  TensorPlace kernel_;
  TensorPlace bias_;
  ExampleArray y_;
  /// The activation's argument, if its gradient needs it. Most activations overwrite it instead.
  std::optional<ExampleArray> kept_argument_;
};

void plan_convolution(const ConvolutionSpec& spec, std::uint32_t filters, bool is_depthwise,
                      NodeBuilder& builder) {
  const ConvolutionOp step{.geometry = plan_window(builder, spec.sliding, spec.dilation),
                           .filters = filters,
                           .is_depthwise = is_depthwise};
  const Shape output = shape_of(step.output());
  builder.set_shape(output);
  builder.add_kernel(
      "kernel", {spec.sliding.size[0], spec.sliding.size[1], builder.input().shape.back(), filters},
      spec.kernel_initializer);
  if (spec.use_bias) builder.add_bias("bias", {output.back()});
}

}  // namespace

void plan(const Conv2dSpec& spec, NodeBuilder& builder) {
  plan_convolution(spec, spec.filters, /*is_depthwise=*/false, builder);
}

std::unique_ptr<Layer> make_layer(const Conv2dSpec& spec, const LayerContext& context) {
  return std::make_unique<Convolution>(context, spec, spec.filters, /*is_depthwise=*/false);
}

void plan(const DepthwiseConv2dSpec& spec, NodeBuilder& builder) {
  plan_convolution(spec, spec.depth_multiplier, /*is_depthwise=*/true, builder);
}

std::unique_ptr<Layer> make_layer(const DepthwiseConv2dSpec& spec, const LayerContext& context) {
  return std::make_unique<Convolution>(context, spec, spec.depth_multiplier,
                                       /*is_depthwise=*/true);
}

}  // namespace holdfast
