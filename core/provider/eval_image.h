#pragma once

#include <cstdint>
#include <string>

namespace holdfast {

/// A picture of what a model makes of a few examples.
struct EvalImage {
  /// "reconstructions/image".
  std::string name;
  /// Says how to read the picture.
  std::string caption;
  std::uint32_t height = 0;
  std::uint32_t width = 0;
  /// An RGB image in PNG format.
  std::string png;
};

}  // namespace holdfast
