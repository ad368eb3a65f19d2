#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "job/job.h"
#include "model/detection/detector.h"
#include "model/score.h"

namespace holdfast {

/// Adds up mean average precision by COCO's rules, in bounded memory.
class PrecisionMeter {
 public:
  /// The metric `is_of_boxes`.
  PrecisionMeter(Metric metric, std::size_t classes);

  /// One image. The best detection comes first.
  void add(std::span<const Detection> detections, std::span<const LabelledBox> truth);

  Score score() const;

 private:
  void judge(const Detection& found, std::span<const LabelledBox> truth, std::size_t level);

  Metric metric_;
  /// The overlaps at which a detection counts as right.
  std::vector<double> levels_;
  std::vector<double> objects_;
  /// Class after class, one for each level.
  std::vector<LogitCounter> finds_;
  /// Of the image's objects, at the level that is being judged.
  std::vector<bool> is_found_;
};

}  // namespace holdfast
