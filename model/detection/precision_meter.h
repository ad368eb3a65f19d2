#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/job/job.h"
#include "model/detection/box_sums.h"
#include "model/detection/detector.h"

namespace holdfast {

/// Judges detections by COCO's rules, in bounded memory.
class PrecisionMeter {
 public:
  /// It is exact for up to `most_detections`.
  PrecisionMeter(std::size_t classes, std::size_t most_detections)
      : objects_(classes), finds_(most_detections) {}

  /// One image. The best detection comes first.
  void add(std::span<const Detection> detections, std::span<const LabelledBox> truth);

  BoxSums sums() const { return {.objects = objects_, .finds = finds_.histogram()}; }

 private:
  std::vector<double> objects_;
  HistogramBuilder finds_;
};

/// The mean over the classes that have objects; NaN if none has. The metric is map50 or map.
double mean_average_precision(Metric metric, const BoxSums& sums);

}  // namespace holdfast
