#pragma once

#include <vector>

#include "model/metrics/histogram.h"

namespace holdfast {

/// What mean average precision is made from. It adds up over parts of the data.
struct BoxSums {
  /// For each class: what there was to find.
  std::vector<double> objects;
  /// Of the detections' scores. A group is a class and a verdict at each overlap.
  Histogram finds;
};

}  // namespace holdfast
