#include "model/detection/view.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "model/detection/anchors.h"
#include "model/layers/images.h"

namespace holdfast {
namespace {

/// What is left of an object with less than this in view may not be recognisable.
constexpr float kLeastVisible = 0.3F;

/// The node of an image feature, then those of the augment layers that it has passed. Empty for a
/// value that comes from no image.
using Route = std::vector<std::size_t>;

Route route_of(const Graph& graph, const GraphNode& layer) {
  std::vector<Route> routes(graph.nodes.size());
  const auto joined = [&](const GraphNode& node) {
    Route route;
    for (const std::size_t input : node.inputs) {
      if (route.empty()) route = routes[input];
      if (routes[input].empty() || routes[input] == route) continue;
      throw InputError(
          fmt::format("{} cannot tell where the boxes are: {} joins {} and {}, which may show them "
                      "in different "
                      "places",
                      label(layer), label(node), label(graph.nodes[route.back()]),
                      label(graph.nodes[routes[input].back()])));
    }
    return route;
  };
  const std::vector<bool> is_read = ancestry(graph, layer.inputs);
  for (std::size_t place = 0; place < routes.size(); ++place) {
    if (!is_read[place]) continue;
    const GraphNode& node = graph.nodes[place];
    routes[place] = joined(node);
    if (is_feature(node, FeatureInput::Encoding::image) ||
        (std::holds_alternative<AugmentSpec>(node.kind) && !routes[place].empty())) {
      routes[place].push_back(place);
    }
  }
  for (const std::size_t input : layer.inputs) {
    if (!routes[input].empty()) continue;
    throw InputError(fmt::format("{} reads {}, which comes from no feature of type image",
                                 label(layer), label(graph.nodes[input])));
  }
  return joined(layer);
}

/// The smallest upright box around the moved corners.
Box warped(const Box& box, const AffineMap& affine, const ImageShape& image) {
  const auto height = static_cast<double>(image.height);
  const auto width = static_cast<double>(image.width);
  std::optional<Box> hull;
  for (const float y : {box.top, box.bottom}) {
    for (const float x : {box.left, box.right}) {
      const ImagePoint corner = affine({x * width, y * height});
      const auto down = static_cast<float>(corner.y / height);
      const auto across = static_cast<float>(corner.x / width);
      const Box so_far = hull.value_or(Box{down, across, down, across});
      hull = {std::min(so_far.top, down), std::min(so_far.left, across),
              std::max(so_far.bottom, down), std::max(so_far.right, across)};
    }
  }
  return hull.value();
}

}  // namespace

DetectorView::DetectorView(const Graph& graph, const GraphNode& layer)
    : spec_(std::get<SsdSpec>(layer.kind)) {
  const Route route = route_of(graph, layer);
  const GraphNode& image = graph.nodes[route.front()];
  shape_ = image_shape(image.shape);
  column_ = std::get<FeatureInput>(image.kind).column;
  for (const std::size_t place : std::span(route).subspan(1)) {
    const GraphNode& node = graph.nodes[place];
    augmentations_.emplace_back(std::get<AugmentSpec>(node.kind), node.name,
                                image_shape(node.shape));
  }
  for (const std::size_t input : layer.inputs) {
    maps_.push_back(image_shape(graph.nodes[input].shape));
  }
}

std::vector<Box> DetectorView::anchors() const { return make_anchors(spec_, maps_, shape_); }

void DetectorView::show(const Batch& batch, std::size_t example, std::optional<RandomKey> noise,
                        std::vector<LabelledBox>& boxes) const {
  for (LabelledBox& object : boxes) {
    float visible = 1;
    const auto move_to = [&](const Box& whole) {
      object.box = intersection(whole, Box{});
      visible = object.box.area() > 0 ? visible * object.box.area() / whole.area() : 0;
    };
    move_to(into_frame(object.box, batch.columns.at(column_).frames.at(example)));
    for (const Augmentation& augmentation : augmentations_) {
      if (!noise || visible == 0) break;
      move_to(warped(object.box, augmentation.draw(*noise, example).affine, augmentation.shape()));
    }
    object.is_crowd = object.is_crowd || visible < kLeastVisible;
  }
  std::erase_if(boxes, [](const LabelledBox& object) { return object.box.area() <= 0; });
}

}  // namespace holdfast
