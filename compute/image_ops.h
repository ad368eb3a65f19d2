#pragma once

namespace holdfast {

/// Convolutions, pooling and their kin: a part of Device, under the same rules.
class ImageOps {
 public:
  virtual ~ImageOps() = default;
};

}  // namespace holdfast
