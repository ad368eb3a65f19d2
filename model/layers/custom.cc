#include "model/layers/custom.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "compute/host_copies.h"
#include "compute/image_ops.h"
#include "core/job/value.h"
#include "model/api/classes.h"
#include "model/layers/types.h"

// The user's code computes on the host: straight in the device's arrays, or in copies of a GPU's.

namespace holdfast {
namespace {

std::string of_class(const CustomSpec& spec) {
  return fmt::format("{}of class {}", spec.is_loss ? "model.loss " : "", in_quotes(spec.name));
}

class CustomLayer final : public Layer {
 public:
  CustomLayer(const LayerContext& context, const CustomSpec& spec)
      : label_(custom_label(context.node)),
        name_hash_(hash_text(context.node.name)),
        frozen_(context.node.frozen),
        y_(context) {
    std::vector<Shape> shapes;
    for (std::size_t i = 0; i < context.node.inputs.size(); ++i) {
      shapes.push_back(context.input(i).shape);
      needs_inputs_ = needs_inputs_ || context.input(i).trainable;
    }
    UserLayer layer = construct_layer(spec, label_, shapes);
    require_as_planned(context, layer);
    object_ = std::move(layer.object);
    for (std::size_t i = 0; i < layer.tensors.size(); ++i) {
      places_.push_back(TensorPlace::of(context, i));
    }
    inputs_.resize(shapes.size());
    tensors_.resize(places_.size());
    tensor_gradients_.resize(places_.size());
    input_gradients_.resize(shapes.size());
    scratch_.resize(shapes.size() + places_.size());
  }

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    const std::span<float> output = host_.overwrite(pass.device, y_.values(pass));
    const api::Pass own = users_pass(pass, inputs);
    call_user(label_, [&] { object_->forward(own, output); });
    host_.close(pass.device);
    return y_.values(pass);
  }

  void backward(const Pass& pass, std::span<const Values> inputs, std::span<float> output_gradient,
                std::span<float> gradient) override {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      input_gradients_[i] = scratch(i, inputs[i].size());
    }
    for (std::size_t i = 0; i < places_.size(); ++i) {
      tensor_gradients_[i] = frozen_ ? scratch(inputs.size() + i, places_[i].count)
                                     : host_.overwrite(pass.device, places_[i].in(gradient));
    }
    const api::Gradients gradients{.output = host_.read(pass.device, output_gradient),
                                   .inputs = input_gradients_,
                                   .tensors = tensor_gradients_,
                                   .needs_inputs = needs_inputs_};
    const api::Pass own = users_pass(pass, inputs);
    call_user(label_, [&] { object_->backward(own, gradients); });
    host_.close(pass.device);
  }

  void input_gradient(const Pass& pass, std::size_t input, Values /*output_gradient*/,
                      std::span<float> result) override {
    pass.device.upload(input_gradients_[input], result);
  }

 private:
  /// A layer whose shapes differ from those in the graph would write beyond its spans.
  void require_as_planned(const LayerContext& context, const UserLayer& layer) const {
    const GraphNode& node = context.node;
    bool is_same = layer.shape == node.shape && layer.tensors.size() == node.tensors.size();
    for (std::size_t i = 0; is_same && i < layer.tensors.size(); ++i) {
      is_same = layer.tensors[i].shape == context.graph.tensor(node, i).shape;
    }
    if (!is_same) throw InputError(label_ + ": it declares other shapes each time it is made");
  }

  api::Pass users_pass(const Pass& pass, std::span<const Values> inputs) {
    const auto read = [&](Values values) { return host_.read(pass.device, values); };
    std::ranges::transform(inputs, inputs_.begin(), read);
    std::ranges::transform(places_, tensors_.begin(),
                           [&](const TensorPlace& place) { return read(place.in(pass.weights)); });
    return {.examples = pass.batch.size,
            .inputs = inputs_,
            .tensors = tensors_,
            .training = pass.noise.has_value(),
            .frozen = frozen_,
            .random = api::Random(pass.noise ? pass.noise->bits(name_hash_) : name_hash_)};
  }

  std::span<float> scratch(std::size_t number, std::size_t count) {
    scratch_[number].assign(count, 0.0F);
    return scratch_[number];
  }

  std::string label_;
  std::uint64_t name_hash_;
  bool frozen_;
  bool needs_inputs_ = false;
  ExampleArray y_;
  std::unique_ptr<api::Layer> object_;
  std::vector<TensorPlace> places_;
  HostAccess host_;
  std::vector<Values> inputs_;
  std::vector<Values> tensors_;
  std::vector<std::span<float>> tensor_gradients_;
  std::vector<std::span<float>> input_gradients_;
  /// For the gradient of each input, and then of each frozen tensor, so that the user's code can
  /// write them all without asking which are wanted.
  std::vector<std::vector<float>> scratch_;
};

/// Its result is each example's loss.
class CustomLoss final : public Layer {
 public:
  CustomLoss(const LayerContext& context, const CustomSpec& spec)
      : label_(custom_label(context.node)),
        object_(construct_loss(spec, label_, context.input(0).shape, context.input(1).shape)),
        output_size_(unit_size(context.input(0).shape)),
        target_size_(unit_size(context.input(1).shape)),
        losses_(context),
        slopes_(context, context.input(0).shape) {}

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    const std::span<float> losses = host_.overwrite(pass.device, losses_.values(pass));
    const std::span<float> slopes = host_.overwrite(pass.device, slopes_.values(pass));
    const Values outputs = host_.read(pass.device, inputs[0]);
    const Values targets = host_.read(pass.device, inputs[1]);
    call_user(label_, [&] {
      for (std::size_t i = 0; i < losses.size(); ++i) {
        losses[i] = object_->compute(outputs.subspan(i * output_size_, output_size_),
                                     targets.subspan(i * target_size_, target_size_),
                                     slopes.subspan(i * output_size_, output_size_));
      }
    });
    host_.close(pass.device);
    return losses_.values(pass);
  }

  void input_gradient(const Pass& pass, std::size_t input, Values output_gradient,
                      std::span<float> result) override {
    expect(input == 0, "a custom loss's target is not trained");
    pass.device.images().scale_rows(slopes_.examples(pass), output_gradient,
                                    {result, output_size_});
  }

 private:
  std::string label_;
  std::unique_ptr<api::Loss> object_;
  std::size_t output_size_;
  std::size_t target_size_;
  ExampleArray losses_;
  ExampleArray slopes_;
  HostAccess host_;
};

void plan_loss(const CustomSpec& spec, NodeBuilder& builder) {
  const GraphNode& target = builder.input(1);
  construct_loss(spec, of_class(spec), builder.input(0).shape, target.shape);
  if (target.trainable) {
    throw InputError(fmt::format(
        "{}: its target, {}, depends on trained tensors, and would get no gradient; join it to the "
        "loss's input with a concat layer",
        of_class(spec), label(target)));
  }
  builder.set_shape({1});
}

void plan_layer(const CustomSpec& spec, NodeBuilder& builder) {
  std::vector<Shape> shapes(builder.input_count());
  for (std::size_t i = 0; i < shapes.size(); ++i) shapes[i] = builder.input(i).shape;
  UserLayer layer;
  try {
    layer = construct_layer(spec, of_class(spec), shapes);
  } catch (const InputError& error) {
    builder.refuse("{}", error.what());
  }
  builder.set_shape(layer.shape);
  for (const DeclaredTensor& tensor : layer.tensors) {
    if (tensor.is_kernel) {
      builder.add_kernel(tensor.name, tensor.shape, tensor.initializer);
    } else {
      builder.add_bias(tensor.name, tensor.shape, tensor.initializer);
    }
  }
}

}  // namespace

std::string custom_label(const GraphNode& node) {
  const auto& spec = std::get<CustomSpec>(node.kind);
  return spec.is_loss ? of_class(spec) : label(node) + " " + of_class(spec);
}

void plan(const CustomSpec& spec, NodeBuilder& builder) {
  // A failure to register is the program's, and must not pass for this layer's.
  user_classes();
  (spec.is_loss ? plan_loss : plan_layer)(spec, builder);
}

std::unique_ptr<Layer> make_layer(const CustomSpec& spec, const LayerContext& context) {
  if (spec.is_loss) return std::make_unique<CustomLoss>(context, spec);
  return std::make_unique<CustomLayer>(context, spec);
}

}  // namespace holdfast
