#include <array>

#include "data/format.h"
#include "data/formats/idx_format.h"
#include "data/formats/image_file.h"
#include "data/formats/libsvm.h"
#include "data/formats/numpy.h"
#include "data/formats/table.h"
#include "data/formats/tfrecord.h"

namespace holdfast {

std::span<const Format> formats() {
  // Formats with a signature come first, and text last.
  static constexpr std::array kFormats = {
      Format{.name = "TFRecord", .recognises = is_tfrecord, .open = open_tfrecord},
      Format{.name = "IDX", .recognises = is_idx, .open = open_idx},
      Format{.name = "NumPy", .recognises = is_numpy, .open = open_numpy},
      Format{.name = "JPEG, PNG", .recognises = is_image_file, .open = open_image_file},
      Format{.name = "LibSVM", .recognises = is_libsvm, .open = open_libsvm},
      Format{.name = "CSV, TSV", .recognises = is_table, .open = open_table},
  };
  return kFormats;
}

}  // namespace holdfast
