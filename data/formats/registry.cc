#include <array>
#include <vector>

#include "data/formats/custom_format.h"
#include "data/formats/format.h"
#include "data/formats/idx_format.h"
#include "data/formats/image_file.h"
#include "data/formats/libsvm.h"
#include "data/formats/numpy.h"
#include "data/formats/table.h"
#include "data/formats/tfrecord.h"
#include "model/api/classes.h"

namespace holdfast {
namespace {

// Formats with a signature come first, and text last.
constexpr std::array kBuiltIn = {
    Format{.name = "TFRecord", .recognises = is_tfrecord, .open = open_tfrecord},
    Format{.name = "IDX", .recognises = is_idx, .open = open_idx},
    Format{.name = "NumPy", .recognises = is_numpy, .open = open_numpy},
    Format{.name = "JPEG, PNG", .recognises = is_image_file, .open = open_image_file},
    Format{.name = "LibSVM", .recognises = is_libsvm, .open = open_libsvm},
    Format{.name = "CSV, TSV", .recognises = is_table, .open = open_table},
};

std::vector<Format> list_formats() {
  std::vector<Format> all;
  // The user's come before these, since almost any text passes for a table. Each has an entry for
  // the sake of its name, though the first answers for them all.
  for (const ReaderClass& reader : user_classes().readers) {
    all.push_back({.name = reader.name, .recognises = is_custom, .open = open_custom});
  }
  all.insert(all.end(), kBuiltIn.begin(), kBuiltIn.end());
  return all;
}

}  // namespace

std::span<const Format> formats() {
  static const std::vector<Format> all = list_formats();
  return all;
}

}  // namespace holdfast
