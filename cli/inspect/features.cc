#include "cli/inspect/features.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/inspect/names.h"
#include "core/base/text.h"
#include "core/job/features.h"

namespace holdfast {
namespace {

using Kind = KeyProfile::Kind;

/// The keys of a feature, the first of which is its type.
using Keys = std::vector<std::string>;

Keys propose_image(const KeyProfile& profile) {
  constexpr std::uint32_t kLongestSide = 8192;
  const ImageFeature& image = *profile.image;
  Keys keys{R"(type = "image")", fmt::format("height = {}, width = {}, channels = {}",
                                             std::min(image.height, kLongestSide),
                                             std::min(image.width, kLongestSide), image.channels)};
  if (profile.has_other_sizes || std::max(image.height, image.width) > kLongestSide) {
    keys.emplace_back(R"(resize = "stretch")");
  }
  keys.emplace_back("divide_by = 255");
  return keys;
}

std::optional<Keys> propose_class(const KeyProfile& profile, std::string_view name) {
  constexpr std::size_t kMostClasses = 100;
  if (!profile.is_scalar() || profile.distinct.size() < 2) return std::nullopt;
  const bool is_label = is_named_like_label(name);
  if (profile.distinct.size() > (is_label ? KeyProfile::kMostDistinct - 1 : kMostClasses)) {
    return std::nullopt;
  }
  // A class would have its gaps skipped, where an id just has no value.
  const bool repeats = 2 * profile.distinct.size() <= profile.records && profile.missing() == 0;
  if (profile.kind() == Kind::text && (is_label || repeats)) return Keys{R"(type = "class")"};
  if (profile.kind() != Kind::integers || !is_label) return std::nullopt;
  if (profile.least >= 0 && profile.most <= 2.0 * static_cast<double>(profile.distinct.size())) {
    return Keys{R"(type = "class")", fmt::format("count = {:.0f}", profile.most + 1)};
  }
  if (profile.distinct.size() > 2) return std::nullopt;
  return Keys{R"(type = "class")",
              fmt::format("names = [{}, {}]", toml_quoted(*profile.distinct.begin()),
                          toml_quoted(*profile.distinct.rbegin()))};
}

bool holds_codes(const KeyProfile& profile) {
  return profile.kind() == Kind::text ||
         (profile.kind() == Kind::integers &&
          (is_named_like_id(profile.key.name) || profile.has_leading_zeros));
}

/// Values that come back, but are too many or too uneven for a class. A key whose every value is
/// new names its records, and there is nothing to learn from it.
bool suits_ids(const KeyProfile& profile, std::string_view name) {
  if (profile.is_sparse) return true;
  if (is_named_like_label(name) || profile.key.use == Key::Use::text) return false;
  return holds_codes(profile) &&
         (!profile.is_scalar() || (profile.distinct.size() > 1 && profile.values_recur()));
}

std::optional<Shape> propose_shape(const KeyProfile& profile) {
  if (profile.shape) return profile.shape;
  if (profile.is_sequence) {
    if (profile.step_widths.size() != 1 || profile.step_widths.contains(0)) return std::nullopt;
    return Shape{-1, static_cast<std::int64_t>(*profile.step_widths.begin())};
  }
  if (profile.fewest_values != profile.most_values) return Shape{-1};
  return profile.is_scalar() ? Shape() : Shape{static_cast<std::int64_t>(profile.most_values)};
}

std::optional<Keys> propose_number(const KeyProfile& profile) {
  const std::optional<Shape> shape = propose_shape(profile);
  if (!profile.is_numeric() || !shape) return std::nullopt;
  Keys keys{R"(type = "number")"};
  if (!shape->empty()) keys.push_back("shape = " + to_string(*shape));
  const bool are_pixels = profile.kind() == Kind::integers && shape->size() > 1 &&
                          profile.least >= 0 && profile.most == 255;
  if (are_pixels) keys.emplace_back("divide_by = 255");
  return keys;
}

std::optional<Keys> propose_keys(const KeyProfile& profile, std::string_view name) {
  if (profile.kind() == Kind::empty) return std::nullopt;
  std::optional<Keys> keys;
  if (profile.kind() == Kind::image && profile.is_scalar()) {
    keys = propose_image(profile);
  } else if (profile.key.use != Key::Use::text) {
    keys = propose_class(profile, name);
  }
  if (!keys && suits_ids(profile, name)) return Keys{R"(type = "id")"};
  const bool may_fill = !keys && !is_named_like_label(name) && profile.is_scalar();
  if (!keys && holds_codes(profile)) return Keys{R"(type = "passthrough")"};
  if (!keys) keys = propose_number(profile);
  if (!keys) return std::nullopt;
  if (profile.missing() > 0) {
    keys->emplace_back(may_fill ? R"(on_missing = "median")" : R"(on_missing = "skip")");
  }
  return keys;
}

const KeyProfile* find_key(std::span<const KeyProfile> profiles, std::string_view name) {
  const auto found = std::ranges::find(
      profiles, name, [](auto& profile) { return std::string_view(profile.key.name); });
  return found == profiles.end() || found->kind() == Kind::empty ? nullptr : &*found;
}

/// What the keys of boxes begin with, if there are any.
std::optional<std::string> find_boxes(std::span<const KeyProfile> profiles) {
  constexpr std::string_view kEnding = "/bbox/ymin";
  for (const KeyProfile& profile : profiles) {
    const std::string& name = profile.key.name;
    if (profile.is_of_table || !name.ends_with(kEnding) || printable(name) != name) continue;
    return name.substr(0, name.size() - kEnding.size());
  }
  return std::nullopt;
}

/// Whether a detector reads this key, besides its boxes. The other keys would be needed in every
/// file that the model is to read.
bool suits_detector(const KeyProfile& profile) {
  return profile.is_scalar() &&
         (profile.kind() == Kind::image || profile.key.name == "image/filename");
}

void propose_boxes(std::span<const KeyProfile> profiles, const std::string& prefix,
                   const std::string& name, std::vector<std::string>& lines) {
  Keys keys{R"(type = "boxes")"};
  if (prefix != kUsualBoxPrefix) keys.push_back("from = " + toml_quoted(prefix));
  const KeyProfile* texts = find_key(profiles, prefix + "/class/text");
  const KeyProfile* labels = find_key(profiles, prefix + "/class/label");
  std::vector<std::string> names;
  for (const std::string& text : texts != nullptr ? texts->distinct : decltype(texts->distinct)()) {
    if (!text.empty()) names.push_back(toml_quoted(text));
  }
  if (!names.empty()) {
    keys.push_back(fmt::format("names = [{}]", fmt::join(names, ", ")));
  } else {
    keys.push_back(
        fmt::format("count = {:.0f}", std::max(labels != nullptr ? labels->most : 1, 1.0)));
  }
  lines.emplace_back(
      R"(# With a label map, give count and label_map = "label_map.pbtxt" instead.)");
  lines.push_back(fmt::format("{} = {{ {} }}", name, fmt::join(keys, ", ")));
}

}  // namespace

Proposal propose_features(std::span<const KeyProfile> profiles, std::string_view lone_name) {
  std::set<std::string> missing;
  for (const KeyProfile& profile : profiles) {
    if (!profile.is_numeric()) continue;
    missing.insert(profile.placeholder_words.begin(), profile.placeholder_words.end());
  }
  Proposal proposal{.missing = {missing.begin(), missing.end()}};
  std::set<std::string> taken;
  const std::optional<std::string> boxes = find_boxes(profiles);
  for (KeyProfile profile : profiles) {
    if (boxes && !suits_detector(profile)) continue;
    // `data.missing` holds for every column.
    const auto is_missing = [&](const std::string& word) { return missing.contains(word); };
    if (!profile.is_numeric() && std::ranges::any_of(profile.placeholder_words, is_missing)) {
      profile.absent += profile.placeholders;
    }
    const std::string_view key = lone_name.empty() ? profile.key.name : lone_name;
    std::optional<Keys> keys = propose_keys(profile, key);
    if (boxes && profile.kind() == Kind::text) keys = Keys{R"(type = "passthrough")"};
    const std::optional<std::string> from = name_in_job(key);
    if (!keys || !from) {
      proposal.features.push_back(fmt::format("# {} fits no type of feature", toml_quoted(key)));
      continue;
    }
    const std::string name = feature_name(boxes && key == "image/encoded" ? "image" : key, taken);
    if (name != key && lone_name.empty()) {
      keys->insert(keys->begin() + 1, "from = " + toml_quoted(*from));
    }
    proposal.features.push_back(fmt::format("{} = {{ {} }}", name, fmt::join(*keys, ", ")));
  }
  if (boxes) propose_boxes(profiles, *boxes, feature_name("boxes", taken), proposal.features);
  return proposal;
}

}  // namespace holdfast
