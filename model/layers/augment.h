#pragma once

#include <cstddef>
#include <string_view>

#include "compute/image_ops.h"
#include "core/base/random.h"
#include "core/job/job.h"

namespace holdfast {

/// What an augment layer does to the images of a slice. It is a function of the slice's noise and
/// the layer's name, so whatever has to move with an image can draw it again.
class Augmentation {
 public:
  Augmentation(const AugmentSpec& spec, std::string_view layer, const ImageShape& shape)
      : spec_(spec), name_hash_(hash_text(layer)), shape_(shape) {}

  Distortion draw(RandomKey noise, std::size_t example) const;
  const ImageShape& shape() const { return shape_; }

 private:
  AugmentSpec spec_;
  std::uint64_t name_hash_;
  ImageShape shape_;
};

}  // namespace holdfast
