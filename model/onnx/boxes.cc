#include "model/onnx/boxes.h"

#include <algorithm>

namespace holdfast {
namespace {

// The scales that `apply_offsets` uses.
constexpr double kCentreScale = 10;
constexpr double kSizeScale = 5;
constexpr double kLargestLogRatio = 8;
constexpr std::int64_t kOffsets = 4;

/// [batch, anchors, 4], in shares of the caller's image and cut to it.
Symbol decoded_boxes(const BoxSource& source) {
  std::vector<float> centres;
  std::vector<float> sizes;
  for (const Box& box : source.anchors) {
    centres.insert(centres.end(), {(box.top + box.bottom) / 2, (box.left + box.right) / 2});
    sizes.insert(sizes.end(), {box.height(), box.width()});
  }
  const Shape pairs{std::ssize(source.anchors), 2};
  OnnxBuilder& builder = source.rows.builder();
  const Symbol anchor_centre = builder.floats(centres, pairs, source.name + ".anchor_centres");
  const Symbol anchor_size = builder.floats(sizes, pairs, source.name + ".anchor_sizes");
  const Symbol centre = anchor_centre + (source.rows.slice(0, 2) / kCentreScale * anchor_size);
  const Symbol log_ratio = (source.rows.slice(2, kOffsets) / kSizeScale).at_most(kLargestLogRatio);
  const Symbol half = log_ratio.apply("Exp") * anchor_size / 2;

  std::vector<Symbol> corners{centre - half, centre + half};
  for (Symbol& corner : corners) {
    if (source.frame.origin) corner = (corner - source.frame.origin) / source.frame.extent;
  }
  return concat(corners, -1).at_least(0).at_most(1);
}

/// [batch, anchors, classes]: the probabilities, with 0 for all that are not to be reported.
Symbol surviving_scores(const BoxSource& source, const Symbol& boxes) {
  const SsdSpec& spec = source.spec;
  OnnxBuilder& builder = boxes.builder();
  const Symbol all = source.rows.slice(kOffsets, kOffsets + 1 + spec.classes)
                         .apply("Softmax")
                         .slice(1, 1 + spec.classes);
  const Symbol sides = boxes.slice(2, 4) - boxes.slice(0, 2);
  const Symbol has_area = sides.slice(0, 1) * sides.slice(1, 2) > 0;
  const Symbol scores = where(has_area, all, all.like(0)).transpose({0, 2, 1});

  // Classes do not suppress each other, so the best of all are among the best of each.
  const Symbol chosen =
      boxes.apply("NonMaxSuppression", {scores, builder.integers({spec.max_boxes}),
                                        builder.floats({static_cast<float>(spec.nms_overlap)}),
                                        builder.floats({static_cast<float>(spec.min_score)})});
  const Symbol zeros = scores.like(0).apply("Expand", {scores.apply("Shape")});
  return zeros.apply("ScatterND", {chosen, scores.apply("GatherND", {chosen})})
      .transpose({0, 2, 1});
}

}  // namespace

void output_boxes(const BoxSource& source) {
  OnnxBuilder& builder = source.rows.builder();
  const std::uint32_t classes = source.spec.classes;
  const std::int64_t candidates = std::ssize(source.anchors) * classes;
  const std::int64_t most = std::min<std::int64_t>(source.spec.max_boxes, candidates);

  const Symbol boxes = decoded_boxes(source);
  const Symbol all_scores = surviving_scores(source, boxes).reshape({candidates});
  const Symbol best =
      builder.node("TopK", {all_scores, builder.integers({most})}, {}, 2).typed(OnnxType::int64);
  const Symbol scores = all_scores.apply("GatherElements", {best}, {{"axis", 1}});
  const Symbol is_found = scores > 0;
  const Symbol corners =
      boxes.apply("GatherND", {(best / classes).unsqueeze(-1)}, {{"batch_dims", 1}});
  Symbol labels = where(is_found, (best % classes) + 1, best.like(0));
  if (!source.class_names.empty()) {
    std::vector<std::string> names = source.class_names;
    names.insert(names.begin(), "");
    labels = builder.strings(std::move(names))[labels];
  }

  builder.output(is_found.cast(OnnxType::int64).sum({1}),
                 {.name = source.name + ".count",
                  .meaning = "how many boxes were found; zeros or empty names follow them"});
  builder.output(where(is_found.unsqueeze(-1), corners, corners.like(0)),
                 {.name = source.name + ".boxes",
                  .shape = {most, kOffsets},
                  .meaning = "ymin, xmin, ymax and xmax in shares of the image, the best first"});
  builder.output(scores, {.name = source.name + ".scores",
                          .shape = {most},
                          .meaning = "the probability of each box's class"});
  builder.output(labels, {.name = source.name + ".classes",
                          .shape = {most},
                          .meaning = source.class_names.empty() ? "each box's class, from 1"
                                                                : "the name of each box's class"});
}

}  // namespace holdfast
