#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/job/job.h"
#include "data/data_file.h"

namespace holdfast {

/// An item of an Object Detection API's label_map.pbtxt.
struct Label {
  std::int64_t id = 0;
  std::string name;
  /// May be empty.
  std::string display_name;

  bool operator==(const Label&) const = default;
};

/// A label map's classes by rising id, without the background. There is at least one, and no id or
/// name comes twice. Throws InputError, naming the file and the line. `encoding` is
/// `data.encoding`.
std::vector<Label> read_label_map(const DataFile& file, std::string_view encoding = {});

/// For a boxes feature with a `label_map`, replaces the path by `learnt`, so that nothing needs
/// the file again. What has been learnt already stays. Throws InputError.
void learn_label_map(const Files& files, std::string_view encoding, FeatureSpec& feature);

/// Throws InputError unless the label maps of two surveyed jobs give the same classes.
void require_same_labels(const Job& saved, const Job& found);

}  // namespace holdfast
