#include "model/detection/anchors.h"

#include <algorithm>
#include <cmath>

namespace holdfast {
namespace {

constexpr float kCentreScale = 10;
constexpr float kSizeScale = 5;
/// Keeps a wild prediction finite.
constexpr float kLargestLogRatio = 8;
/// Anchors that lie wholly within a box, or around it, overlap it equally but for rounding.
constexpr float kClearlyMore = 1.00001F;

float middle_y(const Box& box) { return (box.top + box.bottom) / 2; }
float middle_x(const Box& box) { return (box.left + box.right) / 2; }

Box around(double y, double x, double height, double width) {
  return {static_cast<float>(y - (height / 2)), static_cast<float>(x - (width / 2)),
          static_cast<float>(y + (height / 2)), static_cast<float>(x + (width / 2))};
}

AnchorTarget target_for(const Box& anchor, const LabelledBox& object) {
  return {.label = static_cast<std::int32_t>(object.label) + 1,
          .offsets = offsets_between(anchor, object.box)};
}

AnchorTarget by_overlap(const Box& anchor, std::span<const LabelledBox> boxes,
                        double least_overlap) {
  const LabelledBox* best = nullptr;
  float most = 0;
  bool is_in_crowd = false;
  for (const LabelledBox& object : boxes) {
    if (object.is_crowd) {
      is_in_crowd = is_in_crowd || 2 * intersection(anchor, object.box).area() >= anchor.area();
    } else if (const float shared = overlap(anchor, object.box); shared > most) {
      most = shared;
      best = &object;
    }
  }
  if (best != nullptr && most >= least_overlap) return target_for(anchor, *best);
  return {.label = is_in_crowd ? AnchorTarget::kIgnored : AnchorTarget::kBackground};
}

}  // namespace

std::vector<Box> make_anchors(const SsdSpec& spec, std::span<const ImageShape> maps,
                              const ImageShape& image) {
  const auto height = static_cast<double>(image.height);
  const auto width = static_cast<double>(image.width);
  std::vector<Box> anchors;
  for (std::size_t number = 0; number < maps.size(); ++number) {
    const ImageShape& map = maps[number];
    for (std::size_t place = 0; place < map.height * map.width; ++place) {
      const std::size_t row = place / map.width;
      const double y = (static_cast<double>(row) + 0.5) / static_cast<double>(map.height);
      const double x =
          (static_cast<double>(place % map.width) + 0.5) / static_cast<double>(map.width);
      for (const double size : spec.sizes[number]) {
        const double side = size * std::min(height, width);
        for (const double ratio : spec.aspect_ratios) {
          anchors.push_back(
              around(y, x, side / std::sqrt(ratio) / height, side * std::sqrt(ratio) / width));
        }
      }
    }
  }
  return anchors;
}

Offsets offsets_between(const Box& anchor, const Box& box) {
  return {kCentreScale * (middle_y(box) - middle_y(anchor)) / anchor.height(),
          kCentreScale * (middle_x(box) - middle_x(anchor)) / anchor.width(),
          kSizeScale * std::log(box.height() / anchor.height()),
          kSizeScale * std::log(box.width() / anchor.width())};
}

Box apply_offsets(const Box& anchor, std::span<const float> offsets) {
  const auto ratio = [](float offset) {
    return std::exp(std::min(offset / kSizeScale, kLargestLogRatio));
  };
  return around(middle_y(anchor) + (offsets[0] / kCentreScale * anchor.height()),
                middle_x(anchor) + (offsets[1] / kCentreScale * anchor.width()),
                ratio(offsets[2]) * anchor.height(), ratio(offsets[3]) * anchor.width());
}

void match_anchors(std::span<const Box> anchors, std::span<const LabelledBox> boxes,
                   double least_overlap, std::span<AnchorTarget> targets) {
  std::ranges::fill(targets, AnchorTarget{});
  for (const LabelledBox& object : boxes) {
    if (object.is_crowd) continue;
    std::size_t best = 0;
    float most = 0;
    for (std::size_t anchor = 0; anchor < anchors.size(); ++anchor) {
      const float shared = overlap(anchors[anchor], object.box);
      if (shared <= most * kClearlyMore || targets[anchor].label != AnchorTarget::kBackground)
        continue;
      most = shared;
      best = anchor;
    }
    if (most > 0) targets[best] = target_for(anchors[best], object);
  }
  for (std::size_t anchor = 0; anchor < anchors.size(); ++anchor) {
    if (targets[anchor].label != AnchorTarget::kBackground) continue;
    targets[anchor] = by_overlap(anchors[anchor], boxes, least_overlap);
  }
}

}  // namespace holdfast
