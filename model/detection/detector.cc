#include "model/detection/detector.h"

#include <algorithm>
#include <cmath>

#include "model/detection/anchors.h"
#include "model/detection/view.h"

namespace holdfast {

Detector::Detector(const Graph& graph, const GraphNode& layer)
    : spec_(std::get<SsdSpec>(layer.kind)) {
  const DetectorView view(graph, layer);
  column_ = view.column();
  anchors_ = view.anchors();
}

std::span<const Detection> Detector::detect(ConstMatrix result, const Batch& batch,
                                            std::size_t example) {
  const Box& frame = batch.columns.at(column_).frames.at(example);
  proposed_.clear();
  for (std::size_t anchor = 0; anchor < anchors_.size(); ++anchor) {
    propose(result.row((example * anchors_.size()) + anchor), anchors_[anchor], frame);
  }
  // Of equal scores, the earlier anchor's comes first.
  std::vector<std::pair<float, std::size_t>> order;
  order.reserve(proposed_.size());
  for (const Detection& found : proposed_) order.emplace_back(-found.score, order.size());
  std::ranges::sort(order);

  kept_.clear();
  for (const auto& place : order) {
    const Detection& found = proposed_[place.second];
    if (kept_.size() == spec_.max_boxes) break;
    const auto suppresses = [&](const Detection& better) {
      return better.label == found.label && overlap(better.box, found.box) > spec_.nms_overlap;
    };
    if (std::ranges::none_of(kept_, suppresses)) kept_.push_back(found);
  }
  return kept_;
}

// Each comparison is false for a NaN, so a model that has diverged finds nothing.
void Detector::propose(std::span<const float> row, const Box& anchor, const Box& frame) {
  const std::span<const float> logits = row.subspan(Offsets().size());
  const float largest = std::ranges::max(logits);
  float sum = 0;
  for (const float logit : logits) sum += std::exp(logit - largest);
  for (std::uint32_t label = 0; label < spec_.classes; ++label) {
    const float score = std::exp(logits[label + 1] - largest) / sum;
    if (!(score > spec_.min_score)) continue;
    const Box box = intersection(out_of_frame(apply_offsets(anchor, row), frame), Box{});
    if (box.area() > 0) proposed_.push_back({.box = box, .label = label, .score = score});
  }
}

}  // namespace holdfast
