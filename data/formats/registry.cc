#include <array>

#include "data/format.h"
#include "data/formats/tfrecord.h"

namespace holdfast {

std::span<const Format> formats() {
  // Formats with a signature come first, and text last.
  static constexpr std::array kFormats = {
      Format{.name = "TFRecord", .recognises = is_tfrecord, .open = open_tfrecord},
  };
  return kFormats;
}

}  // namespace holdfast
