#include "model/onnx/features.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <set>

#include "core/base/error.h"
#include "core/job/features.h"
#include "core/job/json_text.h"
#include "data/features/class_packer.h"
#include "data/features/id_maker.h"
#include "data/features/number_packer.h"
#include "model/onnx/calendar.h"

namespace holdfast {
namespace {

using Names = std::vector<std::string>;

/// The key under which a LibSVM file gives indices, whose values are their weights.
constexpr std::string_view kLibSvmKey = "features";
/// NumPy's NaT.
constexpr double kNoDate = std::numeric_limits<std::int64_t>::min();

bool fills_gaps(const FeatureSpec& feature) { return feature.on_missing.fills(); }

std::string keys_of(const FeatureSpec& feature) {
  return quoted_list(feature.from.empty() ? Names{feature.name} : feature.from);
}

/// Which rows of a series it reads, to follow its keys.
std::string rows_of(const FeatureSpec& feature) {
  if (!feature.rows) return "";
  if (feature.rows == WindowRows::past) return " in the series' latest rows, the oldest first";
  return feature.rows == WindowRows::last ? " in the series' latest row" : " in the rows to come";
}

/// ONNX has no log1p. The quotient makes up for what rounding the sum has lost.
Symbol log1p_of(const Symbol& x) {
  const Symbol sum = x + 1;
  return where(sum.equals(1), x, sum.apply("Log") * (x / (sum - 1)));
}

/// ONNX has no expm1. This form subtracts nothing, so it loses no digits.
Symbol expm1_of(const Symbol& x) { return (x / 2).apply("Tanh") * (x.apply("Exp") + 1); }

Symbol transformed(const Symbol& x, Transform transform, Symbol (*function)(const Symbol&)) {
  if (transform == Transform::none) return x;
  return transform == Transform::log1p ? function(x) : x.apply("Sign") * function(x.apply("Abs"));
}

/// `values` over and over, up to `count`, in the type of `x`.
Symbol repeated(const Symbol& x, const std::vector<double>& values, std::size_t count) {
  std::vector<double> all(count);
  for (std::size_t i = 0; i < count; ++i) all[i] = values[i % values.size()];
  return x.type() == OnnxType::float64 ? x.builder().doubles(std::move(all))
                                       : x.builder().floats({all.begin(), all.end()});
}

PreparedFeature prepare_dates(OnnxBuilder& builder, const FeatureSpec& feature,
                              const NumberFeature& number) {
  const Symbol seconds = builder.input(
      {.name = feature.name,
       .type = OnnxType::int64,
       .shape = {number.shape.begin(), number.shape.end() - 1},
       .meaning = fmt::format("the date of {}{}, in seconds since 1970 by the clock as written{}",
                              keys_of(feature), rows_of(feature),
                              fills_gaps(feature) ? "; -2^63 (NaT) if it is missing" : "")});
  if (!fills_gaps(feature)) return {.values = calendar_waves(seconds, number.calendar)};
  const Symbol is_missing = seconds.equals(kNoDate);
  const Symbol waves = calendar_waves(where(is_missing, seconds.like(0), seconds), number.calendar);
  return {.values = where(is_missing.unsqueeze(-1), waves.like(feature.on_missing.value), waves)};
}

PreparedFeature prepare(OnnxBuilder& builder, const FeatureSpec& feature,
                        const NumberFeature& number) {
  if (is_calendar(feature)) return prepare_dates(builder, feature, number);
  OnnxPort port{
      .name = feature.name,
      .type = is_in_doubles(feature) ? OnnxType::float64 : OnnxType::float32,
      .shape = {number.shape.begin(), number.shape.end()},
      .meaning = fmt::format("the values of {}{}, unscaled{}{}", keys_of(feature), rows_of(feature),
                             number.is_sequence() ? ", with any padding at the end" : "",
                             fills_gaps(feature) ? "; NaN for a missing one" : "")};
  if (number.is_sequence()) port.shape.front() = feature.name + ".steps";
  Symbol x = builder.input(std::move(port));
  if (number.shape.empty() || number.shape == Shape{kAnyLength}) x = x.unsqueeze(-1);
  if (feature.on_missing.is_learnt()) {
    const std::vector<double>& fills = feature.learnt.value().fills;
    x = where(x.is_nan(), repeated(x, fills, fills.size()), x);
  } else if (fills_gaps(feature)) {
    x = where(x.is_nan(), x.like(feature.on_missing.value), x);
  }
  if (number.divide_by != 1) x = x / number.divide_by;
  x = transformed(x, number.transform, log1p_of);
  if (feature.learnt && number.normalize != Normalize::none) {
    const std::size_t places = feature.learnt->scales.size();
    x = x - repeated(x, feature.learnt->offsets, places);
    x = x / repeated(x, feature.learnt->scales, places);
  }
  if (is_in_doubles(feature)) x = x.cast(OnnxType::float32);
  if (!number.is_sequence()) return {.values = x};
  const Symbol lengths = builder.input({.name = feature.name + ".lengths",
                                        .type = OnnxType::int64,
                                        .meaning = "each sequence's steps, without the padding"});
  return {.values = x, .lengths = lengths.cast(OnnxType::int32)};
}

/// The number of each example's class: -1 if it is missing, and the count if it is unknown.
Symbol class_numbers(OnnxBuilder& builder, const FeatureSpec& feature,
                     const ClassFeature& classes) {
  std::map<std::string, std::int64_t> numbers(classes.values.begin(), classes.values.end());
  for (const std::string& name : feature.learnt ? feature.learnt->names : classes.names) {
    numbers.emplace(name, std::ssize(numbers));
  }
  const std::string subject = keys_of(feature) + rows_of(feature);
  if (numbers.empty()) {
    return builder.input({.name = feature.name,
                          .type = OnnxType::int64,
                          .meaning = fmt::format(
                              "the class in {}, from 0 to {}{}", subject, class_count(feature) - 1,
                              fills_gaps(feature) ? "; -1 if it is missing" : "")});
  }
  Names keys{""};
  std::vector<std::int64_t> values{-1};
  for (const auto& [name, number] : numbers) {
    if (name.empty()) continue;
    keys.push_back(name);
    values.push_back(number);
  }
  const Symbol names =
      builder.input({.name = feature.name,
                     .type = OnnxType::string,
                     .meaning = fmt::format("the class in {}, one of {}{}", subject,
                                            quoted_list(std::span(keys).subspan(1)),
                                            fills_gaps(feature) ? "; empty if missing" : "")});
  // ONNX cannot respell a text, so the usual other spellings are keys too.
  const ClassIndex index(feature);
  std::set<std::string> others{"true", "True", "TRUE", "false", "False", "FALSE"};
  for (const auto& [name, number] : numbers) {
    const std::string canonical = canonical_spelling(name);
    others.insert({canonical, canonical + ".0"});
  }
  for (const std::string& name : others) {
    const std::optional<std::uint32_t> number = index.find(name);
    if (!number || name.empty() || numbers.contains(name)) continue;
    keys.push_back(name);
    values.push_back(*number);
  }
  const OnnxAttributes mapping{{"keys_strings", keys},
                               {"values_int64s", values},
                               {"default_int64", std::int64_t{class_count(feature)}}};
  return names.apply("LabelEncoder", {}, mapping).typed(OnnxType::int64);
}

PreparedFeature prepare(OnnxBuilder& builder, const FeatureSpec& feature,
                        const ClassFeature& classes) {
  const Symbol given = class_numbers(builder, feature, classes);
  std::vector<std::int64_t> numbers(class_count(feature));
  std::iota(numbers.begin(), numbers.end(), 0);
  const Symbol all = builder.integers(std::move(numbers));
  const double if_missing = fills_gaps(feature) ? feature.on_missing.value : class_count(feature);
  // The lookup fails for a class that there is not, where OneHot would quietly give zeros.
  const Symbol checked = all[where(given < 0, given.like(if_missing), given)];
  return {.values = checked.unsqueeze(-1).equals(all).cast(OnnxType::float32)};
}

PreparedFeature prepare(OnnxBuilder& builder, const FeatureSpec& feature,
                        const ImageFeature& image) {
  OnnxPort port{.name = feature.name,
                .shape = {std::int64_t{image.height}, std::int64_t{image.width},
                          std::int64_t{image.channels}},
                .meaning = fmt::format("decoded {} pixels from 0 to 255",
                                       image.channels == 1 ? "grey" : "RGB")};
  if (image.exif_orientation) port.meaning += ", turned upright by their EXIF orientation";
  if (image.background != ImageBackground::none) {
    port.meaning += fmt::format(", with transparent parts laid on {}{}",
                                image.background == ImageBackground::black ? "black" : "white",
                                image.background == ImageBackground::automatic
                                    ? " (on black if all that shows is pale)"
                                    : "");
  }
  if (image.resize != Resize::none) {
    port.shape[0] = feature.name + ".height";
    port.shape[1] = feature.name + ".width";
    port.meaning += fmt::format(", of any one size: the model makes them {} high and {} wide",
                                image.height, image.width);
  }
  const auto [pixels, frame] = resize_images(builder.input(std::move(port)), image);
  return {.values = image.divide_by == 1 ? pixels : pixels / image.divide_by, .frame = frame};
}

/// The id of each number's interval.
Symbol interval_ids(const Symbol& numbers, std::span<const IdSource> fields) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::vector<float> bounds(fields.front().boundaries.begin(), fields.front().boundaries.end());
  OnnxBuilder& builder = numbers.builder();
  const Symbol interval =
      (numbers.unsqueeze(-1) >= builder.floats(bounds)).cast(OnnxType::int64).sum({-1});

  bounds.push_back(kInfinity);
  std::vector<std::int64_t> ids;
  std::vector<std::int64_t> starts;
  for (const IdSource& field : fields) {
    starts.push_back(std::ssize(ids));
    const IdSpace space(field.space);
    float low = -kInfinity;
    for (const float high : bounds) {
      ids.push_back(std::bit_cast<std::int64_t>(space.of_interval(std::exchange(low, high), high)));
    }
  }
  return builder.integers(ids)[interval + builder.integers(starts, {std::ssize(fields), 1})];
}

std::string_view exactness_of(const IdFeature& ids) {
  return ids.exact_spelling ? ", exact_spelling=True" : "";
}

/// How one key's values are hashed, by the functions of docs/data.md.
std::string recipe_of(const IdSource& source, const IdFeature& ids) {
  const std::string value =
      json_string(source.key) +
      (source.separator.empty() ? "" : " cut at " + json_string(source.separator));
  if (source.boundaries.empty()) {
    return fmt::format("value_id({}, each value of {}{})", json_string(source.space), value,
                       exactness_of(ids));
  }
  return fmt::format("interval_id({}, the bounds of {} among {})", json_string(source.space), value,
                     fmt::join(source.boundaries, ", "));
}

std::string meaning_of_ids(const FeatureSpec& feature, const IdFeature& ids) {
  if (!ids.cross.empty()) {
    Names parts;
    for (const IdSource& part : ids.parts) parts.push_back(recipe_of(part, ids));
    return fmt::format("cross_id({}, {}){}, for each combination; padded with 0",
                       json_string(ids.space.empty() ? feature.name : ids.space),
                       fmt::join(parts, ", "), rows_of(feature));
  }
  const bool has_fields = field_count(feature) > 1;
  const std::string values = fmt::format(
      "each value of {}{}{}{}", has_fields ? "each KEY of " : "", keys_of(feature),
      rows_of(feature),
      ids.separator.empty() ? "" : ", cut at " + json_string(ids.separator) + " and trimmed");
  if (!ids.boundaries.empty()) return values + ", as a plain number; padded with NaN";
  const std::string space =
      has_fields && ids.space.empty() ? "KEY" : json_string(id_sources(feature).front().space);
  return fmt::format("value_id({}, value{}) for {}; padded with 0", space, exactness_of(ids),
                     values);
}

/// Empty if all weigh 1.
std::string meaning_of_weights(const FeatureSpec& feature, const IdFeature& ids) {
  Names origins;
  for (const IdSource& source : id_sources(feature)) {
    if (!source.weights.empty()) {
      origins.push_back(json_string(source.weights));
    } else if (source.key == kLibSvmKey && source.boundaries.empty()) {
      origins.emplace_back("the value at its LibSVM index (or 1, in other data)");
    }
  }
  if (!ids.cross.empty() && !ids.weights.empty()) origins.push_back(json_string(ids.weights[0]));
  if (origins.empty()) return "";
  return fmt::format("each id's weight, from {}",
                     fmt::join(origins, ids.cross.empty() ? ", " : " times "));
}

PreparedFeature prepare(OnnxBuilder& builder, const FeatureSpec& feature, const IdFeature& ids) {
  const std::vector<OnnxPort::Extent> shape{static_cast<std::int64_t>(field_count(feature)),
                                            feature.name + ".values"};
  const bool is_numbers = !ids.boundaries.empty();
  const Symbol given = builder.input({.name = feature.name,
                                      .type = is_numbers ? OnnxType::float32 : OnnxType::uint64,
                                      .shape = shape,
                                      .meaning = meaning_of_ids(feature, ids)});
  const Symbol hashes =
      is_numbers ? interval_ids(given, id_sources(feature)) : given.cast(OnnxType::int64);
  const std::string weighing = meaning_of_weights(feature, ids);
  const Symbol weights =
      weighing.empty()
          ? builder.scalar(1, OnnxType::float32)
          : builder.input({.name = feature.name + ".weights", .shape = shape, .meaning = weighing});
  const Symbol is_padding = is_numbers ? given.is_nan() : hashes.equals(0);
  return {.values = hashes, .weights = where(is_padding, weights.like(0), weights)};
}

template <class Kind>
  requires std::is_same_v<Kind, PassthroughFeature> || std::is_same_v<Kind, BoxesFeature>
PreparedFeature prepare(OnnxBuilder& /*builder*/, const FeatureSpec& /*feature*/,
                        const Kind& /*kind*/) {
  abort_on_bug("no layer reads boxes or a passthrough", __FILE__, __LINE__);
}

}  // namespace

PreparedFeature prepare_feature(OnnxBuilder& builder, const FeatureSpec& feature) {
  return std::visit([&](const auto& kind) { return prepare(builder, feature, kind); },
                    feature.kind);
}

Symbol in_own_units(const Symbol& values, std::size_t width, const FeatureSpec& feature) {
  const auto& number = std::get<NumberFeature>(feature.kind);
  Symbol x = is_in_doubles(feature) ? values.cast(OnnxType::float64) : values;
  if (feature.learnt && !feature.learnt->scales.empty()) {
    x = x * repeated(x, feature.learnt->scales, width);
    x = x + repeated(x, feature.learnt->offsets, width);
  }
  x = transformed(x, number.transform, expm1_of);
  return number.divide_by == 1 ? x : x * number.divide_by;
}

std::string quoted_list(std::span<const std::string> names) {
  constexpr std::size_t kMostShown = 30;
  Names shown;
  for (const std::string& name : names.first(std::min(names.size(), kMostShown))) {
    shown.push_back(json_string(name));
  }
  if (names.size() > kMostShown) shown.back() = "... " + json_string(names.back());
  return fmt::format("{}", fmt::join(shown, ", "));
}

}  // namespace holdfast
