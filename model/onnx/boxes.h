#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/job/job.h"
#include "data/box.h"
#include "model/onnx/builder.h"
#include "model/onnx/resize.h"

namespace holdfast {

/// What a Detector works from.
struct BoxSource {
  /// The name of the ssd layer.
  std::string name;
  SsdSpec spec;
  std::vector<Box> anchors;
  /// The layer's result: [batch, anchors, 5 + classes].
  Symbol rows;
  ImageFrame frame;
  /// None if the classes are only numbered.
  std::vector<std::string> class_names;
};

/// Adds the outputs NAME.count, NAME.boxes, NAME.scores and NAME.classes: what a Detector finds,
/// padded to one length.
void output_boxes(const BoxSource& source);

}  // namespace holdfast
