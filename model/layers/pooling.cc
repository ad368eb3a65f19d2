#include <algorithm>

#include "model/layers/images.h"
#include "model/layers/types.h"

namespace holdfast {
namespace {

class Pool final : public Layer {
 public:
  Pool(const Blueprint& blueprint, const Pooling& step)
      : step_(step),
        takes_relu_(leaves_relu_to_pool(blueprint.graph, blueprint.input(0))),
        y_(blueprint) {}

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
  Activating rectifying(const Pass& pass) const {
    return {.function = Nonlinearity::relu, .x = y_.examples(pass), .y = y_.examples(pass)};
  }

  Pooling step_;
  bool takes_relu_;
  Values x_;
  ExampleArray y_;
};

/// Repeating each pixel is the transpose of adding up the repeats, so each is the other's gradient.
class Upsample final : public Layer {
 public:
  Upsample(const Blueprint& blueprint, Pair size)
      : adding_{.sweep = sweep_over(blueprint.node.shape, {.size = size, .strides = size}),
                .reduction = Reduction::sum},
        y_(blueprint) {}

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    pass.device.images().pool_gradient(adding_, {}, {}, inputs[0], y_.values(pass));
    return y_.values(pass);
  }

  void input_gradient(const Pass& pass, std::size_t /*input*/, Values output_gradient,
                      std::span<float> result) override {
    pass.device.images().pool(adding_, output_gradient, result);
  }

 private:
  Pooling adding_;
  ExampleArray y_;
};

void plan_pool(const Sliding& sliding, NodeDraft& draft) {
  const Sweep sweep = plan_sweep(draft, sliding);
  for (const Travel& travel : {sweep.down, sweep.across}) {
    const std::size_t padding = std::max(travel.before, travel.after);
    if (padding < travel.taps) continue;
    draft.refuse("pads {} by {}, so a window of shape [{}, {}] could hold nothing but padding",
                 with_shape(draft.input()), padding, sweep.down.taps, sweep.across.taps);
  }
  draft.set_shape(shape_of(sweep.output(sweep.input.channels)));
}

std::unique_ptr<Layer> make_pool(const Sliding& sliding, Reduction reduction,
                                 const Blueprint& blueprint) {
  return std::make_unique<Pool>(blueprint,
                                Pooling{sweep_over(blueprint.input(0).shape, sliding), reduction});
}

}  // namespace

void plan(const MaxPool2dSpec& spec, NodeDraft& draft) { plan_pool(spec, draft); }

std::unique_ptr<Layer> make_layer(const MaxPool2dSpec& spec, const Blueprint& blueprint) {
  return make_pool(spec, Reduction::max, blueprint);
}

void plan(const AveragePool2dSpec& spec, NodeDraft& draft) { plan_pool(spec, draft); }

std::unique_ptr<Layer> make_layer(const AveragePool2dSpec& spec, const Blueprint& blueprint) {
  // Keras leaves its "same" padding out of the mean, and PyTorch counts the zeros that it is given.
  const bool counts_zeros = spec.padding.type == Padding::Type::given;
  return make_pool(spec, counts_zeros ? Reduction::padded_mean : Reduction::mean, blueprint);
}

void plan(const GlobalAveragePoolSpec& /*spec*/, NodeDraft& draft) {
  const GraphNode& input = draft.input();
  if (input.shape.size() < 2) {
    draft.refuse("reads {}, and needs a shape such as [height, width, channels]",
                 with_shape(input));
  }
  draft.set_shape({input.shape.back()});
}

std::unique_ptr<Layer> make_layer(const GlobalAveragePoolSpec& /*spec*/,
                                  const Blueprint& blueprint) {
  const std::size_t channels = blueprint.input_width(0);
  const std::size_t pixels = element_count(blueprint.input(0).shape) / channels;
  const Sweep whole{.input = {.width = pixels, .channels = channels}, .across = {.taps = pixels}};
  return std::make_unique<Pool>(blueprint, Pooling{whole, Reduction::mean});
}

void plan(const Upsample2dSpec& spec, NodeDraft& draft) {
  const Shape& input = image_input(draft).shape;
  draft.set_shape({input[0] * spec.size[0], input[1] * spec.size[1], input[2]});
}

std::unique_ptr<Layer> make_layer(const Upsample2dSpec& spec, const Blueprint& blueprint) {
  return std::make_unique<Upsample>(blueprint, spec.size);
}

}  // namespace holdfast
