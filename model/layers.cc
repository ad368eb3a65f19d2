#include "model/layers.h"

#include <algorithm>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"

namespace holdfast {
namespace {

/// What a layer is built from.
struct Blueprint {
  const Graph& graph;
  const GraphNode& node;
  Device& device;
  std::size_t capacity;

  std::size_t input_width(std::size_t input) const {
    return static_cast<std::size_t>(graph.nodes[node.inputs[input]].shape.back());
  }
};

/// Memory for a node's result, seen as rows along its last axis.
class Result {
 public:
  explicit Result(const Blueprint& blueprint)
      : example_size_(element_count(blueprint.node.shape)),
        width_(static_cast<std::size_t>(blueprint.node.shape.back())),
        array_(blueprint.device.allocate(example_size_ * blueprint.capacity)) {}

  std::size_t width() const { return width_; }
  std::span<float> values(const Pass& pass) const {
    return array_->values().first(pass.batch.size * example_size_);
  }
  Matrix rows(const Pass& pass) const { return {values(pass), width_}; }

 private:
  std::size_t example_size_;
  std::size_t width_;
  std::unique_ptr<DeviceArray> array_;
};

/// Where a tensor lies in the flat vectors. The default is no tensor.
struct TensorPlace {
  std::size_t offset = 0;
  std::size_t count = 0;

  static TensorPlace of(const Blueprint& blueprint, std::size_t number) {
    const Parameter& tensor = blueprint.graph.layout.tensors[blueprint.node.tensors[number]];
    return {.offset = tensor.offset, .count = element_count(tensor.shape)};
  }

  template <class Float>
  std::span<Float> in(std::span<Float> flat) const {
    return flat.subspan(offset, count);
  }
};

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

class NumberInput final : public Layer {
 public:
  NumberInput(const Blueprint& blueprint, const FeatureInput& feature)
      : column_(feature.column), example_size_(element_count(blueprint.node.shape)) {}

  Values forward(const Pass& pass, std::span<const Values> /*inputs*/) override {
    const Values numbers = pass.batch.columns.at(column_).numbers;
    expect(numbers.size() >= pass.batch.size * example_size_, "a column holds every example");
    return numbers.first(pass.batch.size * example_size_);
  }

 private:
  std::size_t column_;
  std::size_t example_size_;
};

class ClassInput final : public Layer {
 public:
  ClassInput(const Blueprint& blueprint, const FeatureInput& feature)
      : feature_(feature),
        width_(element_count(blueprint.node.shape)),
        encoded_(width_ * blueprint.capacity) {}

  Values forward(const Pass& pass, std::span<const Values> /*inputs*/) override {
    const std::vector<std::int32_t>& classes = pass.batch.columns.at(feature_.column).classes;
    expect(classes.size() >= pass.batch.size, "a column holds every example");
    const bool binary = feature_.encoding == FeatureInput::Encoding::binary;
    const std::span<float> encoded = std::span(encoded_).first(pass.batch.size * width_);
    std::ranges::fill(encoded, 0.0F);
    for (std::size_t example = 0; example < pass.batch.size; ++example) {
      const auto chosen = static_cast<std::size_t>(classes[example]);
      expect(chosen < (binary ? 2 : width_), "a batch holds only its features' classes");
      if (binary) {
        encoded[example] = static_cast<float>(chosen);
      } else {
        encoded[(example * width_) + chosen] = 1;
      }
    }
    return encoded;
  }

 private:
  FeatureInput feature_;
  std::size_t width_;
  /// Beside the batch, in the host's memory.
  std::vector<float> encoded_;
};

/// y = f(x·kernel + bias), where x is [rows, inputs] and the kernel is [inputs, units].
class Dense final : public Layer {
 public:
  Dense(const Blueprint& blueprint, const DenseSpec& spec)
      : function_(nonlinearity_of(spec.activation)),
        inputs_(blueprint.input_width(0)),
        units_(spec.units),
        kernel_(TensorPlace::of(blueprint, 0)),
        bias_(spec.use_bias ? TensorPlace::of(blueprint, 1) : TensorPlace()),
        y_(blueprint) {
    if (slope_needs_argument(function_)) kept_product_.emplace(blueprint);
  }

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    pass.device.multiply({inputs[0], inputs_}, kernel(pass), Transpose::neither, product(pass));
    pass.device.activate(activating(pass));
    return y_.values(pass);
  }

  void backward(const Pass& pass, std::span<const Values> inputs, std::span<float> output_gradient,
                std::span<float> gradient) override {
    const Matrix rows(output_gradient, units_);
    pass.device.activation_gradient(activating(pass), rows, bias_.in(gradient));
    pass.device.multiply({inputs[0], inputs_}, rows, Transpose::left,
                         {kernel_.in(gradient), units_});
  }

  void input_gradient(const Pass& pass, std::size_t /*input*/, Values output_gradient,
                      std::span<float> result) override {
    pass.device.multiply({output_gradient, units_}, kernel(pass), Transpose::right,
                         {result, inputs_});
  }

 private:
  ConstMatrix kernel(const Pass& pass) const { return {kernel_.in(pass.weights), units_}; }
  Matrix product(const Pass& pass) const {
    return (kept_product_ ? *kept_product_ : y_).rows(pass);
  }
  Activating activating(const Pass& pass) const {
    return {.function = function_,
            .x = product(pass),
            .bias = bias_.in(pass.weights),
            .y = y_.rows(pass)};
  }

  Nonlinearity function_;
  std::size_t inputs_;
  std::size_t units_;
  TensorPlace kernel_;
  TensorPlace bias_;
  Result y_;
  /// Most activations overwrite the product instead.
  std::optional<Result> kept_product_;
};

class Elementwise final : public Layer {
 public:
  Elementwise(const Blueprint& blueprint, Nonlinearity function)
      : function_(function), y_(blueprint) {}

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    pass.device.activate(activating(pass, inputs[0]));
    return y_.values(pass);
  }

  void backward(const Pass& pass, std::span<const Values> inputs, std::span<float> output_gradient,
                std::span<float> /*gradient*/) override {
    pass.device.activation_gradient(activating(pass, inputs[0]),
                                    {output_gradient, output_gradient.size()}, {});
  }

 private:
  /// With no bias, the whole batch can be one long row.
  Activating activating(const Pass& pass, Values x) const {
    return {.function = function_, .x = {x, x.size()}, .y = {y_.values(pass), x.size()}};
  }

  Nonlinearity function_;
  Result y_;
};

class Softmax final : public Layer {
 public:
  explicit Softmax(const Blueprint& blueprint) : y_(blueprint) {}

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    pass.device.softmax({inputs[0], y_.width()}, y_.rows(pass));
    return y_.values(pass);
  }

  void backward(const Pass& pass, std::span<const Values> /*inputs*/,
                std::span<float> output_gradient, std::span<float> /*gradient*/) override {
    pass.device.softmax_gradient(y_.rows(pass), {output_gradient, y_.width()});
  }

 private:
  Result y_;
};

/// The mask is drawn again on the way back, which is quicker than keeping it.
class Dropout final : public Layer {
 public:
  Dropout(const Blueprint& blueprint, const DropoutSpec& spec)
      : rate_(spec.rate), name_hash_(hash_text(blueprint.node.name)), y_(blueprint) {}

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    if (!pass.noise) return inputs[0];
    drop(pass, inputs[0], y_.values(pass));
    return y_.values(pass);
  }

  void input_gradient(const Pass& pass, std::size_t /*input*/, Values output_gradient,
                      std::span<float> result) override {
    drop(pass, output_gradient, result);
  }

 private:
  void drop(const Pass& pass, Values from, std::span<float> to) const {
    if (pass.noise) {
      pass.device.dropout(from, rate_, pass.noise->with(name_hash_), to);
    } else {
      pass.device.copy(from, to);
    }
  }

  double rate_;
  std::uint64_t name_hash_;
  Result y_;
};

class Flatten final : public Layer {
 public:
  Values forward(const Pass& /*pass*/, std::span<const Values> inputs) override {
    return inputs[0];
  }
};

class Concat final : public Layer {
 public:
  explicit Concat(const Blueprint& blueprint) : y_(blueprint) {
    std::size_t first = 0;
    for (std::size_t input = 0; input < blueprint.node.inputs.size(); ++input) {
      parts_.push_back({.first = first, .width = blueprint.input_width(input)});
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
  Result y_;
};

class Add final : public Layer {
 public:
  explicit Add(const Blueprint& blueprint) : y_(blueprint) {}

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    Values sum = inputs[0];
    for (const Values term : inputs.subspan(1)) {
      pass.device.add(sum, term, y_.values(pass));
      sum = y_.values(pass);
    }
    return sum;
  }

 private:
  Result y_;
};

struct LayerMaker {
  using Made = std::unique_ptr<Layer>;

  Made operator()(const FeatureInput& feature) const {
    if (feature.encoding == FeatureInput::Encoding::numbers) {
      return std::make_unique<NumberInput>(blueprint, feature);
    }
    return std::make_unique<ClassInput>(blueprint, feature);
  }
  Made operator()(const ActivationSpec& spec) const {
    if (spec.activation == Activation::softmax) return std::make_unique<Softmax>(blueprint);
    return std::make_unique<Elementwise>(blueprint, nonlinearity_of(spec.activation));
  }
  Made operator()(const DenseSpec& spec) const { return std::make_unique<Dense>(blueprint, spec); }
  Made operator()(const DropoutSpec& spec) const {
    return std::make_unique<Dropout>(blueprint, spec);
  }
  Made operator()(const FlattenSpec& /*spec*/) const { return std::make_unique<Flatten>(); }
  Made operator()(const ConcatSpec& /*spec*/) const { return std::make_unique<Concat>(blueprint); }
  Made operator()(const AddSpec& /*spec*/) const { return std::make_unique<Add>(blueprint); }

  Blueprint blueprint;
};

}  // namespace

std::unique_ptr<Layer> make_layer(const Graph& graph, const GraphNode& node, Device& device,
                                  std::size_t capacity) {
  return std::visit(
      LayerMaker{{.graph = graph, .node = node, .device = device, .capacity = capacity}},
      node.kind);
}

}  // namespace holdfast
