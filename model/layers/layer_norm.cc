#include "compute/sequence_ops.h"
#include "model/layers/types.h"

namespace holdfast {
namespace {

class LayerNorm final : public Layer {
 public:
  LayerNorm(const LayerContext& context, const LayerNormSpec& spec)
      : epsilon_(spec.epsilon),
        gamma_(TensorPlace::of(context, 0)),
        beta_(TensorPlace::of(context, 1)),
        y_(context) {}

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    pass.device.sequences().normalize(normalizing(pass, inputs[0]), y_.rows(pass));
    return y_.values(pass);
  }

  void backward(const Pass& pass, std::span<const Values> inputs, std::span<float> output_gradient,
                std::span<float> gradient) override {
    pass.device.sequences().normalize_gradient(normalizing(pass, inputs[0]),
                                               {output_gradient, y_.width()}, gamma_.in(gradient),
                                               beta_.in(gradient));
  }

  bool passes_gradient_through() const override { return true; }

 private:
  LayerNormOp normalizing(const Pass& pass, Values x) const {
    return {.x = {x, y_.width()},
            .gamma = gamma_.in(pass.weights),
            .beta = beta_.in(pass.weights),
            .epsilon = epsilon_};
  }

  double epsilon_;
  TensorPlace gamma_;
  TensorPlace beta_;
  ExampleArray y_;
};

}  // namespace

void plan(const LayerNormSpec& /*spec*/, NodeBuilder& builder) {
  const GraphNode& input = builder.input_or_sequence();
  const std::int64_t width = input.shape.back();
  if (width == 1) {
    builder.refuse("would turn {} into a constant: it normalises over the last axis",
                   with_shape(input));
  }
  builder.set_shape(input.shape);
  builder.add_bias("gamma", {width}, Initializer::ones);
  builder.add_bias("beta", {width});
}

std::unique_ptr<Layer> make_layer(const LayerNormSpec& spec, const LayerContext& context) {
  return std::make_unique<LayerNorm>(context, spec);
}

}  // namespace holdfast
