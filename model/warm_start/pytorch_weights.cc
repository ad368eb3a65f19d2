#include "model/warm_start/pytorch_weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <set>

namespace holdfast {
namespace {

/// "layer1.0.bn1." and "weight".
struct TensorName {
  explicit TensorName(const std::string& name)
      : layer(name.substr(0, name.rfind('.') + 1)), role(name.substr(layer.size())) {}

  std::string layer;
  std::string role;
};

/// `norms` are the layers whose weight is a vector.
void rename_from_pytorch(TranslatedTensor& tensor, const std::set<std::string>& norms) {
  auto [layer, role] = TensorName(tensor.stored.name);
  Shape& shape = tensor.shown.shape;
  if (role == "weight" && shape.size() >= 2) {
    role = "kernel";
    std::swap(shape[0], shape[1]);
    std::rotate(shape.begin(), shape.begin() + 2, shape.end());
    tensor.has_outputs_first = true;
  } else if (role == "weight") {
    role = "gamma";
  } else if (role == "bias" && norms.contains(layer)) {
    role = "beta";
  } else if (role == "running_mean") {
    role = "moving_mean";
  } else if (role == "running_var") {
    role = "moving_variance";
  }
  tensor.shown.name = layer + role;
}

/// PyTorch gives each output of a depthwise kernel one input: [..., 1, inputs · multiplier]. The
/// values are in the order of [..., inputs, multiplier].
void show_as_depthwise(Shape& shown, const Shape& ours) {
  if (shown == Shape{ours[0], ours[1], 1, ours[2] * ours[3]}) shown = ours;
}

void fit_pytorch_to(const Graph& graph, std::vector<TranslatedTensor>& tensors) {
  const std::vector<VectorOrder> orders = pytorch_orders(graph);
  for (std::size_t place = 0; place < graph.nodes.size(); ++place) {
    const GraphNode& node = graph.nodes[place];
    for (std::size_t number = 0; number < node.tensors.size(); ++number) {
      const Parameter& ours = graph.tensor(node, number);
      const auto theirs = std::ranges::find(
          tensors, ours.name, [](const TranslatedTensor& tensor) { return tensor.shown.name; });
      if (theirs == tensors.end()) continue;
      if (std::holds_alternative<DepthwiseConv2dSpec>(node.kind) && theirs->has_outputs_first) {
        show_as_depthwise(theirs->shown.shape, ours.shape);
      }
      const bool is_translated = theirs->has_outputs_first || ours.shape.size() == 1;
      if (!is_translated || theirs->shown.shape != ours.shape) continue;
      theirs->outputs = orders[place];
      if (std::holds_alternative<DenseSpec>(node.kind)) theirs->inputs = orders[node.inputs[0]];
    }
  }
}

float from_bfloat16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

/// IEEE 754's binary16: a sign, 5 bits of exponent and 10 of fraction.
float from_half(std::uint16_t bits) {
  using Limits = std::numeric_limits<float>;
  const int exponent = (bits >> 10) & 0x1F;
  const int fraction = bits & 0x3FF;
  float size = 0;
  if (exponent == 0x1F) {
    size = fraction == 0 ? Limits::infinity() : Limits::quiet_NaN();
  } else if (exponent == 0) {
    size = std::ldexp(static_cast<float>(fraction), -24);
  } else {
    size = std::ldexp(static_cast<float>(0x400 + fraction), exponent - 25);
  }
  return (bits & 0x8000) != 0 ? -size : size;
}

void read_floats(const ReadableFile& file, const StoredTensor& tensor, std::span<float> values) {
  if (tensor.type == "F32") return file.read(tensor.offset, std::as_writable_bytes(values));
  std::vector<std::uint16_t> halves(values.size());
  file.read(tensor.offset, std::as_writable_bytes(std::span(halves)));
  std::ranges::transform(halves, values.begin(), tensor.type == "F16" ? from_half : from_bfloat16);
}

}  // namespace

Naming naming_of(const std::vector<StoredTensor>& tensors) {
  const auto has = [&](std::string_view ending) {
    return std::ranges::any_of(
        tensors, [&](const StoredTensor& tensor) { return tensor.name.ends_with(ending); });
  };
  return has(".weight") && !has(".kernel") ? Naming::pytorch : Naming::keras;
}

std::vector<TranslatedTensor> translate(const std::vector<StoredTensor>& tensors, Naming naming,
                                        const Graph& graph) {
  std::set<std::string> norms;
  for (const StoredTensor& tensor : tensors) {
    const TensorName name(tensor.name);
    if (name.role == "weight" && tensor.shape.size() == 1) norms.insert(name.layer);
  }
  std::vector<TranslatedTensor> translated;
  for (const StoredTensor& stored : tensors) {
    const std::string role = TensorName(stored.name).role;
    if (naming == Naming::pytorch && role == "num_batches_tracked") continue;
    TranslatedTensor& tensor = translated.emplace_back(TranslatedTensor{stored, stored});
    // A table's rows are read in place, so they cannot be converted.
    if ((stored.type == "F16" || stored.type == "BF16") && role != "rows")
      tensor.shown.type = "F32";
    if (naming == Naming::pytorch) rename_from_pytorch(tensor, norms);
  }
  if (naming == Naming::pytorch) fit_pytorch_to(graph, translated);
  return translated;
}

void read_translated(const ReadableFile& file, const TranslatedTensor& tensor,
                     std::span<float> values) {
  if (!tensor.has_outputs_first && tensor.outputs.empty())
    return read_floats(file, tensor.stored, values);
  std::vector<float> stored(values.size());
  read_floats(file, tensor.stored, stored);
  const auto outputs = static_cast<std::size_t>(tensor.stored.shape[0]);
  const auto inputs =
      static_cast<std::size_t>(tensor.has_outputs_first ? tensor.stored.shape[1] : 1);
  const std::size_t taps = values.size() / (outputs * inputs);
  auto value = values.begin();
  for (std::size_t tap = 0; tap < taps; ++tap) {
    for (std::size_t input = 0; input < inputs; ++input) {
      for (std::size_t output = 0; output < outputs; ++output) {
        const std::size_t pair =
            (place_in(tensor.outputs, output) * inputs) + place_in(tensor.inputs, input);
        *value++ = stored[(pair * taps) + tap];
      }
    }
  }
}

}  // namespace holdfast
