#include <algorithm>
#include <optional>
#include <utility>

#include "core/base/error.h"
#include "model/layers/images.h"
#include "model/layers/types.h"

namespace holdfast {
namespace {

/// What a dropout layer does in training.
struct DropoutRule {
  explicit DropoutRule(const GraphNode& node)
      : rate(std::get<DropoutSpec>(node.kind).rate), name_hash(hash_text(node.name)) {}

  std::optional<DropoutMask> mask(const Pass& pass) const {
    if (!pass.noise) return std::nullopt;
    return DropoutMask{.rate = rate, .key = pass.noise->with(name_hash)};
  }

  double rate;
  std::uint64_t name_hash;
};

/// The dropout layer whose forward pass `node` does for it, or null. It must be the only reader of
/// a dense layer whose slope is the same after dropout, wherever a gradient passes.
const GraphNode* dropout_fused_into(const Graph& graph, const GraphNode& node) {
  const auto* dense = std::get_if<DenseSpec>(&node.kind);
  if (dense == nullptr ||
      (dense->activation != Activation::relu && dense->activation != Activation::linear)) {
    return nullptr;
  }
  const auto is_node = [&](std::size_t place) { return &graph.nodes[place] == &node; };
  const auto reads_node = [&](const GraphNode& other) {
    return std::ranges::any_of(other.inputs, is_node);
  };
  const auto is_scored = [&](const GraphLoss& loss) {
    return is_node(loss.judged) || is_node(loss.target);
  };
  if (std::ranges::count_if(graph.nodes, reads_node) != 1 ||
      std::ranges::any_of(graph.losses, is_scored)) {
    return nullptr;
  }
  const GraphNode& reader = *std::ranges::find_if(graph.nodes, reads_node);
  return std::holds_alternative<DropoutSpec>(reader.kind) ? &reader : nullptr;
}

/// y = f(x·kernel + bias), where x is [rows, inputs] and the kernel is [inputs, units].
class Dense final : public Layer {
 public:
  Dense(const LayerContext& context, const DenseSpec& spec)
      : function_(nonlinearity_of(spec.activation)),
        inputs_(context.input_width(0)),
        units_(spec.units),
        kernel_(TensorPlace::of(context, 0)),
        bias_(spec.use_bias ? TensorPlace::of(context, 1) : TensorPlace()),
        y_(context) {
    if (slope_needs_argument(function_)) kept_argument_.emplace(context);
    if (const GraphNode* reader = dropout_fused_into(context.graph, context.node))
      dropout_.emplace(*reader);
  }

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    pass.device.dense({.x = {inputs[0], inputs_},
                       .kernel = kernel(pass),
                       .product = argument(pass),
                       .activation = activating(pass),
                       .dropout = dropout_ ? dropout_->mask(pass) : std::nullopt});
    return y_.values(pass);
  }

  void backward(const Pass& pass, std::span<const Values> inputs, std::span<float> output_gradient,
                std::span<float> gradient) override {
    const Matrix rows(output_gradient, units_);
    pass.device.activation_gradient(activating(pass), rows, bias_.in(gradient));
    if (gradient.empty()) return;
    pass.device.matmul({inputs[0], inputs_}, rows, Transpose::left, {kernel_.in(gradient), units_});
  }

  void input_gradient(const Pass& pass, std::size_t /*input*/, Values output_gradient,
                      std::span<float> result) override {
    pass.device.matmul({output_gradient, units_}, kernel(pass), Transpose::right,
                       {result, inputs_});
  }

 private:
  ConstMatrix kernel(const Pass& pass) const { return {kernel_.in(pass.weights), units_}; }
  Matrix argument(const Pass& pass) const {
    return (kept_argument_ ? *kept_argument_ : y_).rows(pass);
  }
  ActivationOp activating(const Pass& pass) const {
    return {.function = function_,
            .x = argument(pass),
            .bias = bias_.in(pass.weights),
            .y = y_.rows(pass)};
  }

  Nonlinearity function_;
  std::size_t inputs_;
  std::size_t units_;
  TensorPlace kernel_;
  TensorPlace bias_;
  ExampleArray y_;
  /// The activation's argument, if its gradient needs it. Most activations overwrite it instead.
  std::optional<ExampleArray> kept_argument_;
  std::optional<DropoutRule> dropout_;
};

class Elementwise final : public Layer {
 public:
  Elementwise(const LayerContext& context, Nonlinearity function)
      : function_(function),
        is_left_to_pool_(leaves_relu_to_pool(context.graph, context.node)),
        y_(context) {}

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    if (is_left_to_pool_ && pass.noise) return inputs[0];
    pass.device.activate(activating(pass, inputs[0]));
    return y_.values(pass);
  }

  void backward(const Pass& pass, std::span<const Values> inputs, std::span<float> output_gradient,
                std::span<float> /*gradient*/) override {
    if (is_left_to_pool_) return;
    pass.device.activation_gradient(activating(pass, inputs[0]), as_one_row(output_gradient), {});
  }

  bool passes_gradient_through() const override { return true; }

 private:
  /// With no bias, the whole batch can be one long row. Empty sequences give none.
  template <class Float>
  static MatrixView<Float> as_one_row(std::span<Float> values) {
    return {values, std::max<std::size_t>(values.size(), 1)};
  }
  ActivationOp activating(const Pass& pass, Values x) const {
    return {.function = function_, .x = as_one_row(x), .y = as_one_row(y_.values(pass))};
  }

  Nonlinearity function_;
  bool is_left_to_pool_;
  ExampleArray y_;
};

class Softmax final : public Layer {
 public:
  explicit Softmax(const LayerContext& context) : y_(context) {}

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    pass.device.softmax({inputs[0], y_.width()}, y_.rows(pass));
    return y_.values(pass);
  }

  void backward(const Pass& pass, std::span<const Values> /*inputs*/,
                std::span<float> output_gradient, std::span<float> /*gradient*/) override {
    pass.device.softmax_gradient(y_.rows(pass), {output_gradient, y_.width()});
  }

 private:
  ExampleArray y_;
};

/// The mask is drawn again in the backward pass, which is quicker than keeping it.
class Dropout final : public Layer {
 public:
  explicit Dropout(const LayerContext& context) : rule_(context.node) {
    if (dropout_fused_into(context.graph, context.input(0)) == nullptr) y_.emplace(context);
  }

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    if (!pass.noise || !y_) return inputs[0];
    drop(pass, inputs[0], y_->values(pass));
    return y_->values(pass);
  }

  void input_gradient(const Pass& pass, std::size_t /*input*/, Values output_gradient,
                      std::span<float> result) override {
    drop(pass, output_gradient, result);
  }

 private:
  void drop(const Pass& pass, Values from, std::span<float> to) const {
    if (const std::optional<DropoutMask> mask = rule_.mask(pass)) {
      pass.device.dropout(from, mask->rate, mask->key, to);
    } else {
      pass.device.copy(from, to);
    }
  }

  DropoutRule rule_;
  /// Nothing if the layer before does the forward pass.
  std::optional<ExampleArray> y_;
};

}  // namespace

Nonlinearity nonlinearity_of(Activation activation) {
  switch (activation) {
    case Activation::relu:
      return Nonlinearity::relu;
    case Activation::leaky_relu:
      return Nonlinearity::leaky_relu;
    case Activation::elu:
      return Nonlinearity::elu;
    case Activation::selu:
      return Nonlinearity::selu;
    case Activation::gelu:
      return Nonlinearity::gelu;
    case Activation::silu:
      return Nonlinearity::silu;
    case Activation::sigmoid:
      return Nonlinearity::sigmoid;
    case Activation::tanh:
      return Nonlinearity::tanh;
    case Activation::softplus:
      return Nonlinearity::softplus;
    case Activation::linear:
    case Activation::softmax:
      break;
  }
  expect(activation == Activation::linear, "a softmax is a node of its own");
  return Nonlinearity::identity;
}

void plan(const DenseSpec& spec, NodeBuilder& builder) {
  Shape shape = builder.input_or_sequence().shape;
  const std::int64_t inputs = std::exchange(shape.back(), spec.units);
  builder.set_shape(shape);
  builder.add_kernel("kernel", {inputs, spec.units}, spec.kernel_initializer);
  if (spec.use_bias) builder.add_bias("bias", {spec.units});
}

std::unique_ptr<Layer> make_layer(const DenseSpec& spec, const LayerContext& context) {
  return std::make_unique<Dense>(context, spec);
}

void plan(const ActivationSpec& /*spec*/, NodeBuilder& builder) {
  builder.set_shape(builder.input_or_sequence().shape);
}

std::unique_ptr<Layer> make_layer(const ActivationSpec& spec, const LayerContext& context) {
  if (spec.activation == Activation::softmax) return std::make_unique<Softmax>(context);
  return std::make_unique<Elementwise>(context, nonlinearity_of(spec.activation));
}

void plan(const DropoutSpec& /*spec*/, NodeBuilder& builder) {
  builder.set_shape(builder.input_or_sequence().shape);
}

std::unique_ptr<Layer> make_layer(const DropoutSpec& /*spec*/, const LayerContext& context) {
  return std::make_unique<Dropout>(context);
}

}  // namespace holdfast
