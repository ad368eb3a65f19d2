#include "data/features/box_packer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "core/base/text.h"
#include "core/job/features.h"
#include "core/job/value.h"

namespace holdfast {
namespace {

using Fields = std::span<const Field>;
using Outcome = std::optional<Flaw>;

// The places of the keys.
constexpr std::size_t kCoordinates = 4;
constexpr std::size_t kText = 4;
constexpr std::size_t kLabel = 5;
constexpr std::size_t kCrowd = 6;
constexpr std::array<std::string_view, 7> kKeys{
    "bbox/ymin", "bbox/xmin", "bbox/ymax", "bbox/xmax", "class/text", "class/label", "is_crowd"};

/// How far beyond its image a box may reach, as in the Object Detection API.
constexpr double kMargin = 0.1;

double number_at(const Field& field, std::size_t index) {
  return field.floats.empty() ? static_cast<double>(field.integers[index]) : field.floats[index];
}

Outcome check_lists(Fields fields) {
  const std::size_t boxes = fields.front().size();
  for (std::size_t key = 0; key < fields.size(); ++key) {
    const Field& field = fields[key];
    if (field.size() != boxes && (key < kCoordinates || field.size() > 0)) {
      return Flaw{key, fmt::format("has {}, but {} has {}: each box needs one in both",
                                   counted(field.size(), "value"), kKeys.front(), boxes)};
    }
    if (key != kText && !field.texts.empty()) {
      return Flaw{key,
                  fmt::format("holds the text {}, not numbers", in_quotes(field.texts.front()))};
    }
    if (key == kText && field.size() > field.texts.size())
      return Flaw{key, "holds numbers, not text"};
  }
  return std::nullopt;
}

Outcome check_coordinate(std::size_t key, double value) {
  if (!std::isfinite(value))
    return Flaw{key, fmt::format("holds {}, which is no coordinate", value)};
  if (value >= -kMargin && value <= 1 + kMargin) return std::nullopt;
  if (value < 2) {
    return Flaw{
        key, fmt::format("holds {:g}, which is far outside the image: coordinates run from 0 to 1",
                         value)};
  }
  return Flaw{key,
              fmt::format("holds {:g}, which seems to be in pixels: coordinates run from 0 to 1, "
                          "so divide it by the image's {}",
                          value, key % 2 == 0 ? "height" : "width")};
}

/// Packs the number of boxes that are kept and of those without area, and then for each of the
/// former its four coordinates, its class and whether it is a crowd.
class BoxPacker final : public Packer {
 public:
  explicit BoxPacker(const FeatureSpec& feature) : feature_(feature), names_(class_names(feature)) {
    for (std::uint32_t label = 0; label < class_count(feature); ++label) {
      by_id_.emplace(feature.learnt ? static_cast<double>(feature.learnt->ids[label]) : label + 1.0,
                     label);
      if (!names_.empty()) by_text_.emplace(names_[label], label);
    }
    for (std::size_t i = names_.size(); feature.learnt && i < feature.learnt->names.size(); ++i) {
      by_text_.emplace(feature.learnt->names[i],
                       by_id_.at(static_cast<double>(feature.learnt->ids[i])));
    }
  }

  Outcome pack(Fields fields, Words& words) const override {
    if (Outcome flaw = check_lists(fields)) return flaw;
    const std::size_t start = words.size();
    words.resize(start + 2);
    const auto count = static_cast<std::uint32_t>(fields.front().size());
    std::uint32_t kept = 0;
    for (std::size_t index = 0; index < count; ++index) {
      std::array<float, kCoordinates> edges{};
      for (std::size_t key = 0; key < kCoordinates; ++key) {
        const double value = number_at(fields[key], index);
        if (Outcome flaw = check_coordinate(key, value)) return flaw;
        edges[key] = static_cast<float>(std::clamp(value, 0.0, 1.0));
      }
      // Before its class is looked at, since lists that are padded with zeros have none there.
      if (Box{edges[0], edges[1], edges[2], edges[3]}.area() == 0) continue;
      ++kept;
      words.insert(words.end(), edges.begin(), edges.end());
      if (Outcome flaw = pack_class(fields, index, words)) return flaw;
      const Field& crowds = fields[kCrowd];
      put_number(words, crowds.size() > 0 && number_at(crowds, index) != 0 ? 1 : 0);
    }
    words[start] = std::bit_cast<float>(kept);
    words[start + 1] = std::bit_cast<float>(count - kept);
    return std::nullopt;
  }

 private:
  Outcome pack_class(Fields fields, std::size_t index, Words& words) const {
    const std::string_view text = fields[kText].texts.empty() ? "" : fields[kText].texts[index];
    if (!text.empty() && !names_.empty()) {
      const auto found = by_text_.find(text);
      if (found == by_text_.end()) return unknown_text(text);
      put_number(words, found->second);
      return std::nullopt;
    }
    if (fields[kLabel].size() == 0) return unlabelled(text);
    const double id = number_at(fields[kLabel], index);
    const auto found = std::isnan(id) ? by_id_.end() : by_id_.find(id);
    if (found == by_id_.end()) return unknown_id(id);
    put_number(words, found->second);
    return std::nullopt;
  }

  Flaw unknown_text(std::string_view text) const {
    return {kText, fmt::format(
                       "holds {}, which is not among the classes of features.{}; the nearest is {}",
                       in_quotes(text), feature_.name,
                       in_quotes(nearest(text.substr(0, 100), names_).value_or("")))};
  }

  Flaw unknown_id(double id) const {
    const std::string why =
        feature_.learnt
            ? fmt::format("which no item of features.{}.label_map has as its id", feature_.name)
            : fmt::format("but the classes of features.{} are 1 to {}", feature_.name,
                          by_id_.size());
    return {kLabel, fmt::format("holds {}, {}{}", id, why, id == 0 ? "; 0 is the background" : "")};
  }

  Flaw unlabelled(std::string_view text) const {
    if (text.empty())
      return {kLabel, fmt::format("has no value, nor has {}: a box needs a class", kKeys[kText])};
    return {
        kLabel,
        fmt::format("has no value, and to know the class {} features.{} needs a label_map or names",
                    in_quotes(text), feature_.name)};
  }

  const FeatureSpec& feature_;
  std::vector<std::string> names_;
  std::map<double, std::uint32_t> by_id_;
  std::map<std::string, std::uint32_t, std::less<>> by_text_;
};

}  // namespace

std::vector<Key> box_keys(const FeatureSpec& feature) {
  std::string prefix(feature.from.empty() ? kUsualBoxPrefix : feature.from.front());
  if (!prefix.ends_with('/')) prefix += '/';
  std::vector<Key> keys;
  keys.reserve(kKeys.size());
  for (const std::string_view key : kKeys) {
    keys.push_back({.name = prefix + std::string(key), .is_optional = true});
  }
  keys[kText].use = Key::Use::category;
  return keys;
}

std::unique_ptr<Packer> make_box_packer(const FeatureSpec& feature) {
  return std::make_unique<BoxPacker>(feature);
}

void take_boxes(const float*& at, Column& column, Omissions& omitted) {
  const std::uint32_t count = column.lengths.emplace_back(take_number(at));
  omitted.counters[kBoxesWithoutArea] += take_number(at);
  omitted.counters[kImagesWithoutBoxes] += count == 0 ? 1 : 0;
  for (std::uint32_t i = 0; i < count; ++i) {
    const Box box{at[0], at[1], at[2], at[3]};
    at += kCoordinates;
    column.boxes.push_back(
        {.box = box, .label = take_number(at), .is_crowd = take_number(at) != 0});
  }
}

}  // namespace holdfast
