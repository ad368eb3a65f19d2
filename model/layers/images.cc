#include "model/layers/images.h"

#include <algorithm>

namespace holdfast {
namespace {

Travel travel_along(std::size_t axis, std::size_t extent, const Sliding& sliding, Pair dilation) {
  Travel travel{
      .taps = sliding.size[axis], .stride = sliding.strides[axis], .dilation = dilation[axis]};
  if (sliding.padding.type == Padding::Type::given) {
    travel.before = sliding.padding.before[axis];
    travel.after = sliding.padding.after[axis];
  } else if (sliding.padding.type == Padding::Type::same) {
    const std::size_t last_start = (extent - 1) / travel.stride * travel.stride;
    const std::size_t total = std::max(last_start + travel.reach(), extent) - extent;
    travel.before = total / 2;
    travel.after = total - travel.before;
  }
  return travel;
}

bool ends_in_relu(const GraphNode& node) {
  if (const auto* spec = std::get_if<ActivationSpec>(&node.kind)) {
    return spec->activation == Activation::relu;
  }
  const ConvolutionSpec* spec = std::get_if<Conv2dSpec>(&node.kind);
  if (spec == nullptr) spec = std::get_if<DepthwiseConv2dSpec>(&node.kind);
  return spec != nullptr && spec->activation == Activation::relu;
}

}  // namespace

const GraphNode& image_input(const NodeDraft& draft, std::size_t number) {
  const GraphNode& input = draft.input(number);
  if (input.shape.size() == 3) return input;
  draft.refuse("reads {}, and needs the shape [height, width, channels]{}", with_shape(input),
               input.shape.size() == 2 ? fmt::format("; a reshape layer can make it [{}, {}, 1]",
                                                     input.shape[0], input.shape[1])
                                       : "");
}

ImageShape image_shape(const Shape& shape) {
  const auto extent = [&](std::size_t axis) { return static_cast<std::size_t>(shape.at(axis)); };
  return {extent(0), extent(1), extent(2)};
}

Shape shape_of(const ImageShape& image) {
  const auto extent = [](std::size_t count) { return static_cast<std::int64_t>(count); };
  return {extent(image.height), extent(image.width), extent(image.channels)};
}

Sweep sweep_over(const Shape& image, const Sliding& sliding, Pair dilation) {
  const ImageShape input = image_shape(image);
  return {.input = input,
          .down = travel_along(0, input.height, sliding, dilation),
          .across = travel_along(1, input.width, sliding, dilation)};
}

Sweep plan_sweep(const NodeDraft& draft, const Sliding& sliding, Pair dilation) {
  const GraphNode& input = image_input(draft);
  const Sweep sweep = sweep_over(input.shape, sliding, dilation);
  if (sweep.down.stops(sweep.input.height) == 0 || sweep.across.stops(sweep.input.width) == 0) {
    draft.refuse("has a window of shape [{}, {}], which does not fit in {}{}", sweep.down.reach(),
                 sweep.across.reach(), with_shape(input),
                 sliding.padding.type == Padding::Type::given ? " with its padding" : "");
  }
  return sweep;
}

bool leaves_relu_to_pool(const Graph& graph, const GraphNode& node) {
  const auto is_node = [&](std::size_t place) { return &graph.nodes[place] == &node; };
  const auto reads_more_than_maxima = [&](const GraphNode& other) {
    return std::ranges::any_of(other.inputs, is_node) &&
           !std::holds_alternative<MaxPool2dSpec>(other.kind);
  };
  const auto is_scored = [&](const GraphLoss& loss) {
    return is_node(loss.judged) || is_node(loss.target);
  };
  return ends_in_relu(node) && std::ranges::none_of(graph.nodes, reads_more_than_maxima) &&
         std::ranges::none_of(graph.losses, is_scored);
}

}  // namespace holdfast
