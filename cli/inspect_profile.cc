#include "cli/inspect_profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "data/formats/encoding.h"
#include "data/formats/numbers.h"
#include "data/formats/table_layout.h"
#include "data/image.h"
#include "job/features.h"

namespace holdfast {
namespace {

using Kind = KeyProfile::Kind;

template <std::size_t kCount>
bool is_among(std::string_view word, const std::array<std::string_view, kCount>& words) {
  return std::ranges::find(words, word) != words.end();
}

bool is_placeholder(std::string_view text) {
  constexpr std::array<std::string_view, 9> kWords{"?", "na",  "n/a",  "#n/a", "null",
                                                   "",  "\\n", "none", "."};
  return text.size() <= 4 && is_among(loose_name(text), kWords);
}

bool is_named_like_label(std::string_view name) {
  constexpr std::array<std::string_view, 9> kWords{
      "label", "labels", "class", "classes", "target", "targets", "y", "category", "species"};
  const std::string loose = loose_name(name);
  for (std::size_t at = 0; at <= loose.size();) {
    const std::size_t end = std::min(loose.find_first_of("_/.", at), loose.size());
    const std::string_view word = std::string_view(loose).substr(at, end - at);
    // In "center_y" it is a coordinate.
    if (is_among(word, kWords) && (word != "y" || at == 0)) return true;
    at = end + 1;
  }
  return false;
}

/// A bare TOML key that no earlier feature has.
std::string feature_name(std::string_view key, std::set<std::string>& taken) {
  std::string stem;
  for (const char letter : loose_name(key)) {
    const bool is_bare = (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9');
    if (is_bare || (!stem.empty() && !stem.ends_with('_'))) stem += is_bare ? letter : '_';
  }
  if (stem.ends_with('_')) stem.pop_back();
  if (stem.empty()) stem = "feature";
  std::string name = stem;
  for (int number = 2; !taken.insert(name).second; ++number) {
    name = fmt::format("{}_{}", stem, number);
  }
  return name;
}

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
  const bool repeats = 2 * profile.distinct.size() <= profile.records;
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

bool is_named_like_id(std::string_view name) {
  const std::string loose = loose_name(name);
  return loose.ends_with("_id") || loose.ends_with("_ids") || name.ends_with("Id");
}

/// Values that come back, but are too many or too uneven for a class. A key whose every value is
/// new names its records, and there is nothing to learn from it.
bool suits_ids(const KeyProfile& profile, std::string_view name) {
  if (profile.is_sparse) return true;
  if (is_named_like_label(name) || profile.key.use == Key::Use::text) return false;
  const bool are_codes =
      profile.kind() == Kind::text || (profile.kind() == Kind::integers && is_named_like_id(name));
  const bool are_lists = !profile.is_scalar();
  return are_codes &&
         (are_lists || (profile.distinct.size() > 1 && 20 * profile.repeats > profile.records));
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
  if (!keys) keys = propose_number(profile);
  if (!keys) {
    if (profile.kind() != Kind::text) return std::nullopt;
    return Keys{R"(type = "passthrough")"};
  }
  if (profile.missing() > 0) {
    const bool is_common = 20 * profile.missing() > profile.records;
    keys->emplace_back(may_fill && is_common ? "on_missing = 0" : R"(on_missing = "skip")");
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

/// Besides boxes. The other keys would be needed in every file that the model is to read.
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

void KeyProfile::add(const Field& field) {
  ++records;
  if (field.size() == 0 && !field.is_sparse) {
    ++absent;
    return;
  }
  fewest_values = std::min(fewest_values, field.size());
  most_values = std::max(most_values, field.size());
  is_sequence = is_sequence || !field.step_ends.empty();
  for (std::size_t i = 0; i < field.step_ends.size(); ++i) {
    step_widths.insert(field.step_ends[i] - (i == 0 ? 0 : field.step_ends[i - 1]));
  }
  is_sparse = is_sparse || field.is_sparse;
  for (const std::uint64_t index : field.indices) {
    lowest_index = std::min(lowest_index, index);
    highest_index = std::max(highest_index, index);
  }
  if (std::ranges::any_of(field.floats, [](float value) { return !std::isfinite(value); })) {
    ++not_finite;
  }
  for (const float value : field.floats) add_number(value);
  for (const std::int64_t value : field.integers) add_number(static_cast<double>(value));
  for (const std::string_view text : field.texts) add_text(text);
  if (field.size() != 1) return;
  if (!field.floats.empty()) add_distinct(fmt::to_string(field.floats.front()));
  if (!field.integers.empty()) add_distinct(fmt::to_string(field.integers.front()));
}

void KeyProfile::add_distinct(std::string_view value) {
  if (distinct.contains(value)) {
    ++repeats;
  } else if (distinct.size() < kMostDistinct) {
    distinct.emplace(value);
  }
}

void KeyProfile::add_number(double number) {
  ++numbers;
  if (!std::isfinite(number)) return;
  has_fractions = has_fractions || number != std::trunc(number);
  least = std::min(least, number);
  most = std::max(most, number);
}

void KeyProfile::add_text(std::string_view text) {
  if (is_image(text)) return add_image(text);
  if (!is_valid_utf8(text)) {
    has_bytes = true;
    return;
  }
  constexpr std::size_t kMostKeptBytes = 200;
  add_distinct(text.substr(0, kMostKeptBytes));
  if (is_of_table) {
    // Which mark is right is for the table's reader to say.
    std::optional<float> number = parse_cell(text, DecimalMark::point);
    if (!number) number = parse_cell(text, DecimalMark::comma);
    if (number) {
      not_finite += std::isfinite(*number) ? 0 : 1;
      return add_number(*number);
    }
    if (is_dressed_number(text) && dressed_numbers++ == 0) first_dressed = text;
    if (is_placeholder(text)) {
      ++placeholders;
      placeholder_words.emplace(text);
    }
  }
  ++words;
}

void KeyProfile::add_image(std::string_view bytes) {
  constexpr std::uint64_t kMostDecoded = 200;
  if (++images > kMostDecoded) return;
  try {
    const ImageFeature found = measure_image(bytes);
    if (!image) image = found;
    has_other_sizes =
        has_other_sizes || found.height != image->height || found.width != image->width;
    image->channels = std::max(image->channels, found.channels);
  } catch (const InputError&) {
    ++absent;
  }
}

Kind KeyProfile::kind() const {
  if (image) return Kind::image;
  if (has_bytes || images > 0) return Kind::bytes;
  // A few words among numbers are mistakes, which reading them as numbers will point out.
  if (numbers > words - placeholders || is_sparse) {
    return has_fractions ? Kind::floats : Kind::integers;
  }
  return words > 0 ? Kind::text : Kind::empty;
}

std::uint64_t KeyProfile::missing() const {
  return absent + (is_numeric() ? not_finite + placeholders : 0);
}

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
    // A job file cannot name a line break, which a table's header takes for a space.
    std::string from(key);
    std::ranges::replace_if(from, [](char c) { return c == '\n' || c == '\t'; }, ' ');
    if (!keys || printable(from) != from || !is_valid_utf8(from)) {
      proposal.features.push_back(fmt::format("# {} fits no type of feature", toml_quoted(key)));
      continue;
    }
    const std::string name = feature_name(boxes && key == "image/encoded" ? "image" : key, taken);
    if (name != key && lone_name.empty()) {
      keys->insert(keys->begin() + 1, "from = " + toml_quoted(from));
    }
    proposal.features.push_back(fmt::format("{} = {{ {} }}", name, fmt::join(*keys, ", ")));
  }
  if (boxes) propose_boxes(profiles, *boxes, feature_name("boxes", taken), proposal.features);
  return proposal;
}

std::string toml_quoted(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (code < 0x20 || code == 0x7F) {
      result += fmt::format("\\u{:04x}", code);
      continue;
    }
    if (letter == '"' || letter == '\\') result += '\\';
    result += letter;
  }
  return result + '"';
}

}  // namespace holdfast
