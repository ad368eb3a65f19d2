#pragma once

#include <array>
#include <span>
#include <vector>

#include "compute/image_ops.h"
#include "core/job/job.h"
#include "data/box.h"

namespace holdfast {

/// A box relative to an anchor: the vertical and horizontal offsets of its centre, and the
/// logarithms of the ratios of height and width, scaled as in the Object Detection API.
using Offsets = std::array<float, 4>;

/// The anchors, ordered by feature map, then by position along the rows, then by size, then by
/// aspect ratio.
std::vector<Box> make_anchors(const SsdSpec& spec, std::span<const ImageShape> maps,
                              const ImageShape& image);

/// `box` must have an area.
Offsets offsets_between(const Box& anchor, const Box& box);
Box apply_offsets(const Box& anchor, std::span<const float> offsets);

/// Gives each box the anchor that overlaps it most, unless an earlier box has that one, and each
/// other anchor the box that it overlaps most, if by `least_overlap`. An anchor that is left and
/// lies mostly within a crowd is ignored.
void match_anchors(std::span<const Box> anchors, std::span<const LabelledBox> boxes,
                   double least_overlap, std::span<AnchorTarget> targets);

}  // namespace holdfast
