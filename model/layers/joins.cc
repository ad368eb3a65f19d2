#include <algorithm>
#include <vector>

#include "model/layers/types.h"

namespace holdfast {
namespace {

class Flatten final : public Layer {
 public:
  Values forward(const Pass& /*pass*/, std::span<const Values> inputs) override {
    return inputs[0];
  }

  bool passes_gradient_through() const override { return true; }
};

class Concat final : public Layer {
 public:
  explicit Concat(const LayerContext& context) : y_(context) {
    std::size_t first = 0;
    for (std::size_t input = 0; input < context.node.inputs.size(); ++input) {
      parts_.push_back({.first = first, .width = context.input_width(input)});
      first += parts_.back().width;
    }
  }

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      const Columns& part = parts_[input];
      pass.device.insert_columns({inputs[input], part.width}, part.first, y_.rows(pass));
    }
    return y_.values(pass);
  }

  void input_gradient(const Pass& pass, std::size_t input, Values output_gradient,
                      std::span<float> result) override {
    const Columns& part = parts_[input];
    pass.device.extract_columns({output_gradient, y_.width()}, part.first, {result, part.width});
  }

 private:
  struct Columns {
    std::size_t first = 0;
    std::size_t width = 0;
  };

  std::vector<Columns> parts_;
  ExampleArray y_;
};

class Add final : public Layer {
 public:
  explicit Add(const LayerContext& context) : y_(context) {}

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    Values sum = inputs[0];
    for (const Values term : inputs.subspan(1)) {
      pass.device.add(sum, term, y_.values(pass));
      sum = y_.values(pass);
    }
    return sum;
  }

  bool passes_gradient_through() const override { return true; }

 private:
  ExampleArray y_;
};

std::span<const std::int64_t> leading_axes(const Shape& shape) {
  return std::span(shape).first(shape.size() - 1);
}

}  // namespace

void plan(const FlattenSpec& /*spec*/, NodeBuilder& builder) {
  builder.set_shape({static_cast<std::int64_t>(element_count(builder.input().shape))});
}

std::unique_ptr<Layer> make_layer(const FlattenSpec& /*spec*/, const LayerContext& /*context*/) {
  return std::make_unique<Flatten>();
}

void plan(const ReshapeSpec& spec, NodeBuilder& builder) {
  if (spec.shape.empty() || rough_size(spec.shape) != rough_size(builder.input().shape)) {
    builder.refuse("cannot give {} the shape {}: the counts of their values differ",
                   with_shape(builder.input()), to_string(spec.shape));
  }
  builder.set_shape(spec.shape);
}

std::unique_ptr<Layer> make_layer(const ReshapeSpec& /*spec*/, const LayerContext& /*context*/) {
  return std::make_unique<Flatten>();
}

void plan(const ConcatSpec& /*spec*/, NodeBuilder& builder) {
  const GraphNode& first = builder.input_or_sequence();
  Shape shape = first.shape;
  for (std::size_t number = 1; number < builder.input_count(); ++number) {
    const GraphNode& other = builder.input_or_sequence(number);
    if (!std::ranges::equal(leading_axes(first.shape), leading_axes(other.shape))) {
      builder.refuse("cannot join {} and {}: only their last axes may differ", with_shape(first),
                     with_shape(other));
    }
    shape.back() += other.shape.back();
  }
  builder.set_shape(shape);
}

std::unique_ptr<Layer> make_layer(const ConcatSpec& /*spec*/, const LayerContext& context) {
  return std::make_unique<Concat>(context);
}

void plan(const AddSpec& /*spec*/, NodeBuilder& builder) {
  const GraphNode& first = builder.input_or_sequence();
  for (std::size_t number = 1; number < builder.input_count(); ++number) {
    const GraphNode& other = builder.input_or_sequence(number);
    if (other.shape != first.shape) {
      builder.refuse("cannot add {} and {}: their shapes must be equal", with_shape(first),
                     with_shape(other));
    }
  }
  builder.set_shape(first.shape);
}

std::unique_ptr<Layer> make_layer(const AddSpec& /*spec*/, const LayerContext& context) {
  return std::make_unique<Add>(context);
}

}  // namespace holdfast
