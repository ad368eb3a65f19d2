#include "model/warm_start/pytorch_weights.h"

#include <algorithm>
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

}  // namespace holdfast
