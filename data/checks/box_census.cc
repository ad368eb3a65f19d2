#include "data/checks/box_census.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/job/value.h"
#include "data/features/box_packer.h"

namespace holdfast {

BoxCensus::BoxCensus(const FeatureSpec& feature, std::size_t first_key, std::size_t pieces)
    : feature_(feature),
      first_key_(first_key),
      keys_(box_keys(feature)),
      packer_(make_box_packer(feature)),
      pieces_(pieces) {}

void BoxCensus::note(std::size_t piece, const Record& record) {
  Words words;
  if (packer_->pack(std::span(record.fields).subspan(first_key_, keys_.size()), words)) return;
  const float* at = words.data();
  Column column;
  take_boxes(at, column, pieces_[piece].omitted);
  pieces_[piece].boxes += column.boxes.size();
}

void BoxCensus::conclude(const OpenFile& open, std::string_view of_sample,
                         Verdicts& verdicts) const {
  Piece all;
  for (const Piece& piece : pieces_) {
    all.boxes += piece.boxes;
    all.omitted += piece.omitted;
  }
  const std::uint64_t dropped = all.omitted.counters[kBoxesWithoutArea];
  const std::uint64_t empty = all.omitted.counters[kImagesWithoutBoxes];
  if (all.boxes == 0 && empty > 0) {
    verdicts.problems.push_back(fmt::format(
        "features.{}: none {} has a box: {}", feature_.name, of_sample,
        dropped > 0 ? "no xmax and ymax are above their xmin and ymin" : why_none(open)));
    return;
  }
  if (dropped > 0) {
    verdicts.warnings.push_back(
        fmt::format("features.{}: {} without area, {}, will be left out", feature_.name,
                    dropped == 1 ? "1 box" : with_commas(dropped) + " boxes", of_sample));
  }
  if (empty > 0) {
    verdicts.warnings.push_back(
        fmt::format("features.{}: {} {} {} no box, and will count as background", feature_.name,
                    with_commas(empty), of_sample, empty == 1 ? "has" : "have"));
  }
}

std::string BoxCensus::why_none(const OpenFile& open) const {
  const std::string& key = keys_.front().name;
  const std::vector<std::string> names = open.records->keys();
  if (std::ranges::count(names, key) > 0) return in_quotes(key) + " is empty in each";
  const auto other = std::ranges::find_if(
      names, [](const std::string& name) { return name.ends_with("/bbox/ymin"); });
  if (other == names.end()) return lacks_key(open, key);
  return printable(fmt::format("{} has no key {}, but it has {}: set from = {}", open.file.label(),
                               in_quotes(key), in_quotes(*other),
                               in_quotes(other->substr(0, other->rfind("/bbox/")))));
}

}  // namespace holdfast
