#include <algorithm>

#include "model/layers/images.h"
#include "model/layers/types.h"

namespace holdfast {
namespace {

class Pool final : public Layer {
 public:
  Pool(const LayerContext& context, const PoolOp& step)
      : step_(step),
        takes_relu_(leaves_relu_to_pool(context.graph, context.input(0))),
        y_(context) {}

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    x_ = inputs[0];
    pass.device.images().pool(step_, x_, y_.values(pass));
    if (takes_relu_ && pass.noise) pass.device.activate(rectifying(pass));
    return y_.values(pass);
  }

  void backward(const Pass& pass, std::span<const Values> /*inputs*/,
                std::span<float> output_gradient, std::span<float> /*gradient*/) override {
    if (!takes_relu_) return;
    pass.device.activation_gradient(rectifying(pass), {output_gradient, step_.output().size()}, {});
  }

  void input_gradient(const Pass& pass, std::size_t /*input*/, Values output_gradient,
                      std::span<float> result) override {
    pass.device.images().pool_gradient(step_, x_, y_.values(pass), output_gradient, result);
  }

 private:
  ActivationOp rectifying(const Pass& pass) const {
    return {.function = Nonlinearity::relu, .x = y_.examples(pass), .y = y_.examples(pass)};
  }

  PoolOp step_;
  bool takes_relu_;
  Values x_;
  ExampleArray y_;
};

/// Repeating each pixel is the transpose of adding up the repeats, so each is the other's gradient.
class Upsample final : public Layer {
 public:
  Upsample(const LayerContext& context, Pair size)
      : adding_{.geometry = window_geometry(context.node.shape, {.size = size, .strides = size}),
                .reduction = Reduction::sum},
        y_(context) {}

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    pass.device.images().pool_gradient(adding_, {}, {}, inputs[0], y_.values(pass));
    return y_.values(pass);
  }

  void input_gradient(const Pass& pass, std::size_t /*input*/, Values output_gradient,
                      std::span<float> result) override {
    pass.device.images().pool(adding_, output_gradient, result);
  }

 private:
  PoolOp adding_;
  ExampleArray y_;
};

void plan_pool(const Sliding& sliding, NodeBuilder& builder) {
  const WindowGeometry geometry = plan_window(builder, sliding);
  for (const AxisGeometry& along : {geometry.down, geometry.across}) {
    const std::size_t padding = std::max(along.before, along.after);
    if (padding < along.taps) continue;
    builder.refuse("pads {} by {}, so a window of shape [{}, {}] could hold nothing but padding",
                   with_shape(builder.input()), padding, geometry.down.taps, geometry.across.taps);
  }
  builder.set_shape(shape_of(geometry.output(geometry.input.channels)));
}

std::unique_ptr<Layer> make_pool(const Sliding& sliding, Reduction reduction,
                                 const LayerContext& context) {
  return std::make_unique<Pool>(
      context, PoolOp{window_geometry(context.input(0).shape, sliding), reduction});
}

}  // namespace

void plan(const MaxPool2dSpec& spec, NodeBuilder& builder) { plan_pool(spec, builder); }

std::unique_ptr<Layer> make_layer(const MaxPool2dSpec& spec, const LayerContext& context) {
  return make_pool(spec, Reduction::max, context);
}

void plan(const AveragePool2dSpec& spec, NodeBuilder& builder) { plan_pool(spec, builder); }

std::unique_ptr<Layer> make_layer(const AveragePool2dSpec& spec, const LayerContext& context) {
  // Keras leaves its "same" padding out of the mean, and PyTorch counts the zeros that it is given.
  const bool counts_zeros = spec.padding.type == Padding::Type::given;
  return make_pool(spec, counts_zeros ? Reduction::padded_mean : Reduction::mean, context);
}

void plan(const GlobalAveragePoolSpec& /*spec*/, NodeBuilder& builder) {
  const GraphNode& input = builder.input();
  if (input.shape.size() < 2) {
    builder.refuse("reads {}, and needs a shape such as [height, width, channels]",
                   with_shape(input));
  }
  builder.set_shape({input.shape.back()});
}

std::unique_ptr<Layer> make_layer(const GlobalAveragePoolSpec& /*spec*/,
                                  const LayerContext& context) {
  const std::size_t channels = context.input_width(0);
  const std::size_t pixels = element_count(context.input(0).shape) / channels;
  const WindowGeometry whole{.input = {.width = pixels, .channels = channels},
                             .across = {.taps = pixels}};
  return std::make_unique<Pool>(context, PoolOp{whole, Reduction::mean});
}

void plan(const Upsample2dSpec& spec, NodeBuilder& builder) {
  const Shape& input = image_input(builder).shape;
  builder.set_shape({input[0] * spec.size[0], input[1] * spec.size[1], input[2]});
}

std::unique_ptr<Layer> make_layer(const Upsample2dSpec& spec, const LayerContext& context) {
  return std::make_unique<Upsample>(context, spec.size);
}

}  // namespace holdfast
