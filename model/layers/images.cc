#include "model/layers/images.h"

#include <algorithm>

namespace holdfast {
namespace {

AxisGeometry axis_geometry(std::size_t axis, std::size_t extent, const Sliding& sliding,
                           Pair dilation) {
  AxisGeometry along{
      .taps = sliding.size[axis], .stride = sliding.strides[axis], .dilation = dilation[axis]};
  if (sliding.padding.type == Padding::Type::given) {
    along.before = sliding.padding.before[axis];
    along.after = sliding.padding.after[axis];
  } else if (sliding.padding.type == Padding::Type::same) {
    const std::size_t last_start = (extent - 1) / along.stride * along.stride;
    const std::size_t total = std::max(last_start + along.reach(), extent) - extent;
    along.before = total / 2;
    along.after = total - along.before;
  }
  return along;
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

const GraphNode& image_input(const NodeBuilder& builder, std::size_t number) {
  const GraphNode& input = builder.input(number);
  if (input.shape.size() == 3) return input;
  builder.refuse("reads {}, and needs the shape [height, width, channels]{}", with_shape(input),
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

WindowGeometry window_geometry(const Shape& image, const Sliding& sliding, Pair dilation) {
  const ImageShape input = image_shape(image);
  return {.input = input,
          .down = axis_geometry(0, input.height, sliding, dilation),
          .across = axis_geometry(1, input.width, sliding, dilation)};
}

WindowGeometry plan_window(const NodeBuilder& builder, const Sliding& sliding, Pair dilation) {
  const GraphNode& input = image_input(builder);
  const WindowGeometry geometry = window_geometry(input.shape, sliding, dilation);
  if (geometry.down.stops(geometry.input.height) == 0 ||
      geometry.across.stops(geometry.input.width) == 0) {
    builder.refuse("has a window of shape [{}, {}], which does not fit in {}{}",
                   geometry.down.reach(), geometry.across.reach(), with_shape(input),
                   sliding.padding.type == Padding::Type::given ? " with its padding" : "");
  }
  return geometry;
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
