#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "compute/matrix.h"
#include "data/batch.h"
#include "model/graph.h"

namespace holdfast {

struct Detection {
  /// Within the image as the data has it, whatever `resize` did.
  Box box;
  std::uint32_t label = 0;
  /// The class's probability.
  float score = 0;
};

/// Turns an ssd layer's result into boxes. One thread at a time may use it.
class Detector {
 public:
  Detector(const Graph& graph, const GraphNode& layer);

  /// The batch's column that holds the image.
  std::size_t column() const { return column_; }

  /// One example's boxes after non-maximum suppression, the best first. `result` is the layer's
  /// result for the whole batch. The boxes last until the next call.
  std::span<const Detection> detect(ConstMatrix result, const Batch& batch, std::size_t example);

 private:
  void propose(std::span<const float> row, const Box& anchor, const Box& frame);

  SsdSpec spec_;
  std::size_t column_ = 0;
  std::vector<Box> anchors_;
  std::vector<Detection> proposed_;
  std::vector<Detection> kept_;
};

}  // namespace holdfast
