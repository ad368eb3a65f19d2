#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/base/random.h"
#include "data/batch.h"
#include "model/graph.h"
#include "model/layers/augment.h"

namespace holdfast {

/// What an ssd layer sees of an image feature, after its `resize` and any augment layers.
class DetectorView {
 public:
  /// Throws InputError unless all of the layer's inputs show one image, augmented alike.
  DetectorView(const Graph& graph, const GraphNode& layer);

  /// The batch's column that holds the image.
  std::size_t column() const { return column_; }
  /// The layer's anchors, in shares of the view.
  std::vector<Box> anchors() const;

  /// Moves an example's boxes to where the layer sees them; `noise` is as in a Pass. A box that has
  /// left the view is dropped, and one that has mostly left it becomes a crowd.
  void show(const Batch& batch, std::size_t example, std::optional<RandomKey> noise,
            std::vector<LabelledBox>& boxes) const;

 private:
  SsdSpec spec_;
  std::vector<ImageShape> maps_;
  ImageShape shape_;
  std::size_t column_ = 0;
  /// In the order in which they act.
  std::vector<Augmentation> augmentations_;
};

}  // namespace holdfast
