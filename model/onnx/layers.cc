#include "model/onnx/layers.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/base/error.h"
#include "core/base/text.h"
#include "model/layers/images.h"
#include "model/onnx/lookup.h"

namespace holdfast {
namespace {

/// A node's result. ONNX convolves images with their channels first, so layers of images hand that
/// form on, and the transposes that nobody reads are left out in the end.
struct NodeResult {
  Symbol value;
  /// The value as [batch, channels, height, width], if it was computed in that layout.
  Symbol planes;

  static NodeResult of_planes(const Symbol& planes) {
    return {planes.transpose({0, 2, 3, 1}), planes};
  }
};

Symbol activate(const Symbol& x, Activation activation) {
  switch (activation) {
    case Activation::relu:
      return x.apply("Relu");
    case Activation::leaky_relu:
      return x.apply("LeakyRelu", {}, {{"alpha", 0.2F}});
    case Activation::elu:
      return x.apply("Elu");
    case Activation::selu:
      return x.apply("Selu");
    case Activation::gelu:
      return x * ((x / std::numbers::sqrt2).apply("Erf") + 1) * 0.5;
    case Activation::silu:
      return x * x.apply("Sigmoid");
    case Activation::sigmoid:
      return x.apply("Sigmoid");
    case Activation::tanh:
      return x.apply("Tanh");
    case Activation::softplus:
      return x.apply("Softplus");
    case Activation::softmax:
      return x.apply("Softmax");
    case Activation::linear:
      break;
  }
  return x;
}

Shape extents(std::initializer_list<std::size_t> sizes) { return {sizes.begin(), sizes.end()}; }

OnnxAttributes window_of(const WindowGeometry& geometry) {
  const auto& [input, down, across] = geometry;
  return {{"kernel_shape", extents({down.taps, across.taps})},
          {"strides", extents({down.stride, across.stride})},
          {"pads", extents({down.before, across.before, down.after, across.after})}};
}

/// Keras keeps a recurrent layer's gates side by side in each of `rows`. ONNX has them one above
/// the other, each transposed, and in the given `order`.
std::vector<float> stack_gates(std::span<const float> values, std::size_t rows,
                               std::span<const std::size_t> order) {
  const std::size_t columns = values.size() / rows;
  const std::size_t units = columns / order.size();
  std::vector<float> stacked;
  stacked.reserve(values.size());
  for (const std::size_t gate : order) {
    for (std::size_t column = gate * units; column < (gate + 1) * units; ++column) {
      for (std::size_t row = 0; row < rows; ++row) {
        stacked.push_back(values[(row * columns) + column]);
      }
    }
  }
  return stacked;
}

/// Has a `translate` for each kind of node, so that a new kind does not compile without one.
class GraphTranslator {
 public:
  GraphTranslator(OnnxBuilder& builder, const Job& job, const Graph& graph, WeightSource weights)
      : builder_(builder), job_(job), graph_(graph), weights_(weights) {}

  TranslatedGraph run(const std::vector<bool>& wanted) && {
    for (std::size_t place = 0; place < graph_.nodes.size(); ++place) {
      node_ = &graph_.nodes[place];
      builder_.enter(node_->name);
      const auto visitor = [this](const auto& spec) { return this->translate(spec); };
      results_.push_back(wanted[place] ? std::visit(visitor, node_->kind) : NodeResult());
    }
    TranslatedGraph whole{.features = std::move(features_)};
    for (const NodeResult& result : results_) whole.results.push_back(result.value);
    return whole;
  }

  /// A kind that has no function below ends here, also if it derives from one that has.
  template <class Spec>
  NodeResult translate(const Spec& spec) const = delete;

 private:
  // The inputs and tensors of the node whose turn it is.

  std::size_t input_count() const { return node_->inputs.size(); }
  const NodeResult& input(std::size_t number = 0) const { return results_[node_->inputs[number]]; }
  const GraphNode& input_node(std::size_t number = 0) const {
    return graph_.nodes[node_->inputs[number]];
  }
  Symbol planes(std::size_t number = 0) const {
    const NodeResult& image = input(number);
    return image.planes ? image.planes : image.value.transpose({0, 3, 1, 2});
  }

  std::span<const float> values(std::size_t number) const {
    const Parameter& stored = graph_.tensor(*node_, number);
    return weights_.dense.subspan(stored.offset, element_count(stored.shape));
  }
  /// One of the node's tensors, in Keras's layout and without a copy.
  Symbol tensor(std::size_t number) const {
    const Parameter& stored = graph_.tensor(*node_, number);
    return builder_.constant({.name = stored.name,
                              .shape = stored.shape,
                              .write_to = [bytes = std::as_bytes(values(number))](
                                              const OnnxTensor::Sink& sink) { sink(bytes); }});
  }
  Symbol rearranged(std::size_t number, std::vector<float> values, Shape shape) const {
    return builder_.floats(std::move(values), std::move(shape), graph_.tensor(*node_, number).name);
  }

  NodeResult translate(const FeatureInput& feature) {
    features_[feature.column] = prepare_feature(builder_, job_.features[feature.column]);
    return {features_[feature.column].values};
  }

  NodeResult translate(const CustomSpec& spec) const {
    throw InputError(fmt::format("{} is of the C++ class \"{}\", which ONNX cannot hold",
                                 label(*node_), printable(spec.name)));
  }

  static NodeResult translate(const SsdLossSpec& /*spec*/) {
    abort_on_bug("no prediction needs a loss", __FILE__, __LINE__);
  }

  // Plain layers.

  NodeResult translate(const DenseSpec& spec) const {
    const Symbol product = input().value.apply("MatMul", {tensor(0)});
    return {activate(spec.use_bias ? product + tensor(1) : product, spec.activation)};
  }

  NodeResult translate(const ActivationSpec& spec) const {
    if (input().planes && spec.activation != Activation::softmax) {
      return NodeResult::of_planes(activate(input().planes, spec.activation));
    }
    return {activate(input().value, spec.activation)};
  }

  NodeResult translate(const DropoutSpec& /*spec*/) const { return input(); }
  NodeResult translate(const AugmentSpec& /*spec*/) const { return input(); }
  NodeResult translate(const FlattenSpec& /*spec*/) const { return reshaped(); }
  NodeResult translate(const ReshapeSpec& /*spec*/) const { return reshaped(); }
  NodeResult reshaped() const { return {input().value.reshape(node_->shape)}; }

  /// Calls `join` with all inputs in one form, and with the axis of their channels in it.
  NodeResult joined(const auto& join) const {
    const bool as_planes = std::ranges::any_of(node_->inputs, [&](std::size_t place) {
      return static_cast<bool>(results_[place].planes);
    });
    std::vector<Symbol> parts;
    parts.reserve(input_count());
    for (std::size_t number = 0; number < input_count(); ++number) {
      parts.push_back(as_planes ? planes(number) : input(number).value);
    }
    return as_planes ? NodeResult::of_planes(join(parts, 1)) : NodeResult{join(parts, -1)};
  }

  NodeResult translate(const ConcatSpec& /*spec*/) const { return joined(concat); }

  NodeResult translate(const AddSpec& /*spec*/) const {
    return joined([](const std::vector<Symbol>& terms, std::int64_t /*axis*/) {
      return std::accumulate(terms.begin() + 1, terms.end(), terms.front());
    });
  }

  // Normalisation.

  NodeResult translate(const LayerNormSpec& spec) const {
    return {input().value.apply("LayerNormalization", {tensor(0), tensor(1)},
                                {{"epsilon", static_cast<float>(spec.epsilon)}})};
  }

  NodeResult translate(const BatchNormSpec& spec) const {
    // In async mode a very stale update can take a moving variance below zero.
    const std::vector<Symbol> tensors{tensor(0), tensor(1), tensor(2), tensor(3).apply("Relu")};
    // The operator takes channels second. Runtimes fold it into a convolution before it.
    if (input().planes) {
      return NodeResult::of_planes(input().planes.apply(
          "BatchNormalization", tensors, {{"epsilon", static_cast<float>(spec.epsilon)}}));
    }
    const Symbol factor = tensors[0] / (tensors[3] + spec.epsilon).apply("Sqrt");
    return {((input().value - tensors[2]) * factor) + tensors[1]};
  }

  NodeResult translate(const RescaleSpec& spec) const {
    const Symbol centred = input().value - builder_.floats({spec.mean.begin(), spec.mean.end()});
    return {centred / builder_.floats({spec.std.begin(), spec.std.end()})};
  }

  // Tables.

  /// [batch, fields, width]: the weighted rows of each field of all inputs, combined.
  Symbol bags(Combiner combiner) {
    const std::size_t index = node_->table.value();
    const OnnxTable& table =
        tables_.try_emplace(index, builder_, graph_.layout.tables[index], *weights_.tables[index])
            .first->second;
    std::vector<Symbol> fields;
    for (std::size_t number = 0; number < input_count(); ++number) {
      const PreparedFeature& ids =
          features_.at(std::get<FeatureInput>(input_node(number).kind).column);
      Symbol shares = ids.weights;
      if (combiner != Combiner::sum) {
        const Symbol terms = combiner == Combiner::mean ? shares.apply("Abs") : shares;
        const Symbol total = terms.sum({2}).unsqueeze(2);
        shares = where(total.equals(0), total, shares / total);
      }
      fields.push_back((table.rows_of(ids.values) * shares.unsqueeze(3)).sum({2}));
    }
    return concat(fields, 1);
  }

  NodeResult translate(const EmbeddingSpec& spec) { return {bags(spec.combiner)}; }

  NodeResult translate(const LinearSpec& spec) {
    const Symbol sum = bags(Combiner::sum).sum({1});
    return {spec.use_bias ? sum + tensor(0) : sum};
  }

  // Interactions.

  /// [batch, vectors, width].
  Symbol all_vectors() const {
    std::vector<Symbol> parts;
    for (std::size_t number = 0; number < input_count(); ++number) {
      const Symbol& part = input(number).value;
      parts.push_back(input_node(number).shape.size() == 1 ? part.unsqueeze(1) : part);
    }
    return concat(parts, 1);
  }

  NodeResult translate(const FmSpec& /*spec*/) const {
    const Symbol vectors = all_vectors();
    const Symbol sum = vectors.sum({1});
    return {((sum * sum) - (vectors * vectors).sum({1})).sum({1}).unsqueeze(1) / 2};
  }

  NodeResult translate(const DotInteractionSpec& /*spec*/) const {
    std::int64_t count = 1;
    while (count * (count - 1) / 2 < node_->shape.front()) ++count;
    std::vector<std::int64_t> below_diagonal;
    for (std::int64_t row = 0; row < count; ++row) {
      for (std::int64_t column = 0; column < row; ++column) {
        below_diagonal.push_back((row * count) + column);
      }
    }
    const Symbol vectors = all_vectors();
    const Symbol dots = vectors.apply("MatMul", {vectors.transpose({0, 2, 1})});
    return {dots.reshape({count * count})
                .apply("Gather", {builder_.integers(std::move(below_diagonal))}, {{"axis", 1}})};
  }

  NodeResult translate(const CrossSpec& spec) const {
    Symbol x = input().value;
    for (std::size_t next = 0; next < node_->tensors.size();) {
      Symbol z = x.apply("MatMul", {tensor(next++)});
      if (spec.rank) z = z.apply("MatMul", {tensor(next++)});
      x = (input().value * (z + tensor(next++))) + x;
    }
    return {x};
  }

  // Sequences.

  /// `order` has the place among Keras's gates of each of ONNX's.
  NodeResult recur(std::string op, const RecurrentSpec& spec, std::span<const std::size_t> order,
                   std::vector<float> biases, OnnxAttributes attributes = {}) const {
    const std::int64_t gates = std::ssize(order) * spec.units;
    const auto kernel = [&](std::size_t number) {
      const std::int64_t rows = graph_.tensor(*node_, number).shape.front();
      return rearranged(number, stack_gates(values(number), rows, order), {1, gates, rows});
    };
    std::vector<Symbol> inputs{input().value.transpose({1, 0, 2}), kernel(0), kernel(1),
                               rearranged(2, std::move(biases), {1, 2 * gates})};
    if (const auto column = input_node().sequence) inputs.push_back(features_.at(*column).lengths);
    attributes.push_back({"hidden_size", std::int64_t{spec.units}});
    // The first output has every step, and the second the last. Both have an axis for direction.
    const Symbol y =
        builder_.node(std::move(op), inputs, std::move(attributes), spec.return_sequences ? 1 : 2);
    return {spec.return_sequences ? y.squeeze(1).transpose({1, 0, 2}) : y.squeeze(0)};
  }

  NodeResult translate(const LstmSpec& spec) const {
    constexpr std::array<std::size_t, 4> kInputOutputForgetCell{0, 3, 1, 2};
    std::vector<float> biases = stack_gates(values(2), 1, kInputOutputForgetCell);
    biases.resize(2 * biases.size());  // ONNX has a second for the recurrent matmul.
    return recur("LSTM", spec, kInputOutputForgetCell, std::move(biases));
  }

  NodeResult translate(const GruSpec& spec) const {
    constexpr std::array<std::size_t, 3> kAsTheyAre{0, 1, 2};
    return recur("GRU", spec, kAsTheyAre, {values(2).begin(), values(2).end()},
                 {{"linear_before_reset", 1}});
  }

  // Images.

  /// Convolves an input with the tensor `first`, and adds the next one if it has a bias.
  Symbol convolve(std::size_t number, const ConvolutionSpec& spec, std::size_t first,
                  std::int64_t groups = 1) const {
    // From [height, width, inputs of a group, filters] to [filters, inputs, height, width].
    const Shape& stored = graph_.tensor(*node_, first).shape;
    const std::int64_t taps = stored[0] * stored[1];
    const std::int64_t inputs = stored[2] / groups;
    const std::int64_t filters = stored[3] * groups;
    const std::span<const float> keras = values(first);
    std::vector<float> kernel(keras.size());
    for (std::int64_t at = 0; at < std::ssize(keras); ++at) {
      const std::int64_t filter = at % filters;
      const std::int64_t channel = at / filters % inputs;
      kernel[(((filter * inputs) + channel) * taps) + (at / filters / inputs)] = keras[at];
    }
    std::vector<Symbol> tensors{
        rearranged(first, std::move(kernel), {filters, inputs, stored[0], stored[1]})};
    if (spec.use_bias) tensors.push_back(tensor(first + 1));

    OnnxAttributes attributes =
        window_of(window_geometry(input_node(number).shape, spec.sliding, spec.dilation));
    attributes.push_back({"dilations", extents({spec.dilation[0], spec.dilation[1]})});
    attributes.push_back({"group", groups});
    return activate(planes(number).apply("Conv", tensors, attributes), spec.activation);
  }

  NodeResult translate(const Conv2dSpec& spec) const {
    return NodeResult::of_planes(convolve(0, spec, 0));
  }

  NodeResult translate(const DepthwiseConv2dSpec& spec) const {
    return NodeResult::of_planes(convolve(0, spec, 0, input_node().shape.back()));
  }

  NodeResult translate(const MaxPool2dSpec& spec) const {
    return NodeResult::of_planes(
        planes().apply("MaxPool", {}, window_of(window_geometry(input_node().shape, spec))));
  }

  NodeResult translate(const AveragePool2dSpec& spec) const {
    OnnxAttributes attributes = window_of(window_geometry(input_node().shape, spec));
    attributes.push_back({"count_include_pad", spec.padding.type == Padding::Type::given ? 1 : 0});
    return NodeResult::of_planes(planes().apply("AveragePool", {}, attributes));
  }

  NodeResult translate(const GlobalAveragePoolSpec& /*spec*/) const {
    if (input().planes) return {input().planes.apply("GlobalAveragePool").reshape(node_->shape)};
    std::vector<std::int64_t> axes(input_node().shape.size() - 1);
    std::iota(axes.begin(), axes.end(), 1);
    return {input().value.apply("ReduceMean", {builder_.integers(axes)}, {{"keepdims", 0}})};
  }

  NodeResult translate(const Upsample2dSpec& spec) const {
    const Symbol scales =
        builder_.floats({1, 1, static_cast<float>(spec.size[0]), static_cast<float>(spec.size[1])});
    return NodeResult::of_planes(planes().apply("Resize", {Symbol(), scales}));
  }

  NodeResult translate(const SsdSpec& spec) const {
    const ConvolutionSpec head{.sliding = {.size = {spec.kernel_size, spec.kernel_size},
                                           .padding = {.type = Padding::Type::same}}};
    std::vector<Symbol> rows;
    for (std::size_t number = 0; number < input_count(); ++number) {
      const NodeResult map = NodeResult::of_planes(convolve(number, head, 2 * number));
      rows.push_back(map.value.reshape({-1, node_->shape.back()}));
    }
    return {concat(rows, 1)};
  }

  OnnxBuilder& builder_;
  const Job& job_;
  const Graph& graph_;
  WeightSource weights_;
  const GraphNode* node_ = nullptr;
  /// The results of the nodes before `node_`.
  std::vector<NodeResult> results_;
  std::map<std::size_t, PreparedFeature> features_;
  /// By their places in the layout.
  std::map<std::size_t, OnnxTable> tables_;
};

}  // namespace

TranslatedGraph translate_graph(OnnxBuilder& builder, const Job& job, const Graph& graph,
                                const std::vector<bool>& wanted, WeightSource weights) {
  return GraphTranslator(builder, job, graph, weights).run(wanted);
}

}  // namespace holdfast
