#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/job/job.h"
#include "model/detection/detector.h"
#include "model/metrics/histogram.h"

namespace holdfast {

/// What mean average precision is made from. It adds up over parts of the data.
struct BoxSums {
  /// The number of true objects of each class.
  std::vector<double> objects;
  /// The detections' scores. A group is a class together with a verdict at each overlap.
  Histogram finds;
};

/// Judges detections by COCO's rules, in bounded memory.
class PrecisionMeter {
 public:
  /// It is exact for up to `most_detections`.
  PrecisionMeter(std::size_t classes, std::size_t most_detections)
      : objects_(classes), finds_(most_detections) {}

  /// Adds one image, whose best detection comes first.
  void add(std::span<const Detection> detections, std::span<const LabelledBox> truth);

  BoxSums sums() const { return {.objects = objects_, .finds = finds_.histogram()}; }

 private:
  std::vector<double> objects_;
  HistogramBuilder finds_;
};

/// The mean over the classes that have objects; NaN if none has. The metric is map50 or map.
double mean_average_precision(Metric metric, const BoxSums& sums);

}  // namespace holdfast
