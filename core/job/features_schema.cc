#include "core/job/features_schema.h"

#include <fmt/core.h>

#include <limits>
#include <set>

#include "core/base/text.h"
#include "core/job/features.h"
#include "core/job/job_limits.h"
#include "core/job/name_forms.h"
#include "core/job/ranges.h"

namespace holdfast {
namespace {

using form::Choice;
using form::Flag;
using form::Keys;
using form::ListOf;
using form::Name;
using form::Real;
using form::RepeatableKeys;
using form::TableOf;
using form::Text;
using form::Whole;

// In the order of the enumerators and alternatives in data_spec.h.
constexpr auto kFeatureTypes = words("number", "class", "image", "passthrough", "id", "boxes");
constexpr auto kTransforms = words("none", "log1p", "signed_log1p");
constexpr auto kNormalizations = words("none", "standard", "min_max");
constexpr auto kResizes = words("none", "stretch", "crop", "pad");
constexpr auto kBackgrounds = words("auto", "white", "black", "none");
constexpr auto kWindowRows = words("past", "last", "future");
constexpr auto kCalendarParts =
    words("hour", "weekday", "day", "month", "day_of_year", "decade", "century");
constexpr auto kMissingActions = words("error", "skip", "mean", "median");

constexpr double kLargestFloat = std::numeric_limits<float>::max();
constexpr Real kAnyFloat{.least = -kLargestFloat, .most = kLargestFloat};
constexpr std::uint64_t kMaxLabelId = std::numeric_limits<std::int32_t>::max();

struct ShapeForm : ListOf<Whole> {
  constexpr ShapeForm() : ListOf<Whole>{kSize} {}

  static void read(const Value& value, Shape& field) {
    std::uint64_t count = 1;
    for (const Value& item : form::elements(value)) {
      if (field.empty() && item.is_number() && item.number == kAnyLength) {
        field.push_back(kAnyLength);
        continue;
      }
      kSize.read(item, field.emplace_back());
      count *= static_cast<std::uint64_t>(field.back());
      if (count > kMaxSize) refuse(value, "has more than " + counted(kMaxSize, "element"));
    }
  }
};

struct ValuesForm {
  static void read(const Value& value, std::map<std::string, std::uint32_t>& field) {
    if (value.type != Value::Type::table) refuse_as_not(value, "a table, as { no = 0, yes = 1 }");
    for (const Value& item : value.items) {
      Whole{.least = 0, .most = kMaxSize - 1}.read(item, field[item.key]);
    }
  }

  static Value write(const std::map<std::string, std::uint32_t>& field) {
    Value table{.type = Value::Type::table};
    for (const auto& [text, number] : field)
      table.items.emplace_back(Whole::write(number)).key = text;
    return table;
  }
};

struct OnMissingForm {
  static void read(const Value& value, OnMissing& field) {
    if (value.is_number()) {
      field.action = OnMissing::Action::fill;
      kAnyFloat.read(value, field.value);
    } else if (std::ranges::count(kMissingActions, value.text) == 0) {
      refuse_as_not(value, R"("error", "skip", "mean", "median" or a number)");
    } else {
      Choice{kMissingActions}.read(value, field.action);
    }
  }

  static Value write(const OnMissing& field) {
    return field.action == OnMissing::Action::fill ? Real::write(field.value)
                                                   : Choice{kMissingActions}.write(field.action);
  }
};

/// The keys of each type of feature.
struct DescribeKind {
  void operator()(Table& table, NumberFeature& number) const {
    table.optional("shape", number.shape, ShapeForm{});
    table.omit_if_default("calendar", number.calendar, ListOf<Choice>{{kCalendarParts}});
    table.only_if(number.calendar.empty(), "a feature with a calendar", [&] {
      table.optional("divide_by", number.divide_by, kPositive);
      table.omit_if_default("transform", number.transform, Choice{kTransforms});
      table.omit_if_default("normalize", number.normalize, Choice{kNormalizations});
    });
  }
  void operator()(Table& table, ClassFeature& classes) const {
    table.omit_if_default("count", classes.count, Whole{.least = 2, .most = kMaxSize});
    table.omit_if_default("names", classes.names, ListOf<Text>{});
    table.omit_if_default("values", classes.values, ValuesForm{});
    table.omit_if_default("exact_spelling", classes.exact_spelling, Flag{});
  }
  void operator()(Table& table, ImageFeature& image) const {
    constexpr Whole kSide{.least = 1, .most = 8192};
    table.required("height", image.height, kSide);
    table.required("width", image.width, kSide);
    table.optional("channels", image.channels, Whole{.least = 1, .most = 3});
    if (image.channels == 2) refuse_as_not(*table.given("channels"), "1 or 3");
    table.optional("resize", image.resize, Choice{kResizes});
    table.optional("divide_by", image.divide_by, kPositive);
    table.omit_if_default("background", image.background, Choice{kBackgrounds});
    table.omit_if_default("exif_orientation", image.exif_orientation, Flag{},
                          image.exif_orientation);
  }
  void operator()(Table& /*table*/, PassthroughFeature& /*kind*/) const {}
  void operator()(Table& table, BoxesFeature& boxes) const {
    table.omit_if_default("count", boxes.count, Whole{.least = 1, .most = kMaxBoxClasses});
    table.omit_if_default("label_map", boxes.label_map, form::Path{});
    table.omit_if_default("names", boxes.names, ListOf<Text>{});
  }
  void operator()(Table& table, IdFeature& ids) const {
    table.omit_if_default("cross", ids.cross, Keys{});
    table.omit_if_default("boundaries", ids.boundaries, ListOf<Real>{kAnyFloat});
    table.omit_if_default("separator", ids.separator, Text{});
    table.omit_if_default("weights", ids.weights, RepeatableKeys{});
    table.omit_if_default("space", ids.space, Name{});
    table.omit_if_default("exact_spelling", ids.exact_spelling, Flag{});
  }
};

void describe_learnt(Table& table, Learnt& learnt) {
  table.omit_if_default("names", learnt.names, ListOf<Text>{});
  table.omit_if_default("ids", learnt.ids, ListOf<Whole>{{.least = 1, .most = kMaxLabelId}});
  table.omit_if_default("offsets", learnt.offsets, ListOf<Real>{kAnyFloat});
  table.omit_if_default("scales", learnt.scales,
                        ListOf<Real>{{.least = 0, .most = kLargestFloat, .open_below = true}});
  table.omit_if_default("fills", learnt.fills, ListOf<Real>{kAnyFloat});
  table.omit_if_default("in_doubles", learnt.in_doubles, Flag{});
}

void describe_feature(Table& table, FeatureSpec& feature) {
  table.one_of(feature.kind, kFeatureTypes, "a feature", DescribeKind{});
  table.omit_if_default("from", feature.from, Keys{});
  table.optional("rows", feature.rows, Choice{kWindowRows});
  // An absent value gives no id, unless the job says otherwise.
  const bool is_id = std::holds_alternative<IdFeature>(feature.kind);
  const OnMissing usual{.action = is_id ? OnMissing::Action::fill : OnMissing::Action::error};
  if (table.lacks("on_missing")) feature.on_missing = usual;
  table.only_if(!std::holds_alternative<PassthroughFeature>(feature.kind),
                "a feature of type passthrough", [&] {
                  table.omit_if_default("on_missing", feature.on_missing, OnMissingForm{},
                                        feature.on_missing == usual);
                  table.optional("learnt", feature.learnt, TableOf<Learnt>{describe_learnt});
                });
}

constexpr TableOf<FeatureSpec> kFeature{describe_feature};

void settle_calendar(const Value& value, const FeatureSpec& feature, NumberFeature& number) {
  if (feature.from.size() > 1)
    refuse(value.at("from"), "names several keys, and a calendar has one");
  const auto width = static_cast<std::int64_t>(values_per_row(feature));
  if (value.find("shape") == nullptr) number.shape = {width};
  if (number.shape.empty() || number.shape.back() != width) {
    refuse(value.at("shape"), fmt::format("is {}, but the calendar gives {} values for a date",
                                          to_string(number.shape), width));
  }
}

void settle_number(const Value& value, const FeatureSpec& feature, NumberFeature& number) {
  if (is_calendar(feature)) return settle_calendar(value, feature, number);
  const std::size_t keys = std::max<std::size_t>(feature.from.size(), 1);
  if (value.find("shape") == nullptr && keys > 1) number.shape = {static_cast<std::int64_t>(keys)};
  const Shape step(number.shape.begin() + (number.is_sequence() ? 1 : 0), number.shape.end());
  if (element_count(step) % keys != 0) {
    refuse(value.at("shape"), fmt::format("is {}, which {} cannot fill evenly",
                                          to_string(number.shape), counted(keys, "key")));
  }
  const auto places = static_cast<std::size_t>(step.empty() ? 1 : step.back());
  if (feature.learnt &&
      (feature.learnt->offsets.size() != places || feature.learnt->scales.size() != places)) {
    refuse(value.at("learnt"),
           fmt::format("needs {} and as many scales", counted(places, "offset")));
  }
  if (feature.learnt && !feature.learnt->fills.empty() && feature.learnt->fills.size() != places) {
    refuse(value.at("learnt"), "needs as many fills as offsets");
  }
}

void settle_classes(const Value& value, const FeatureSpec& feature, ClassFeature& classes) {
  if (!classes.names.empty() && !classes.values.empty()) {
    refuse(value.at("values"), "cannot be used together with names");
  }
  if (!classes.names.empty()) require_distinct(value.at("names"), classes.names);
  auto needed = static_cast<std::uint32_t>(classes.names.size());
  for (const auto& [text, number] : classes.values) needed = std::max(needed, number + 1);
  if (classes.count == 0) classes.count = needed;
  if (classes.count == 1) refuse(value, "needs two classes or more");
  if (feature.learnt) needed = static_cast<std::uint32_t>(feature.learnt->names.size());
  if (classes.count > 0 && classes.count < needed) {
    refuse(value, fmt::format("has count = {}, but names {} classes", classes.count, needed));
  }
  const double fill = feature.on_missing.value;
  if (feature.on_missing.action == OnMissing::Action::fill &&
      (fill < 0 || fill >= classes.count || fill != static_cast<std::uint32_t>(fill))) {
    refuse_as_not(value.at("on_missing"), "the number of a class, below the feature's count");
  }
}

/// Whether `learnt` has the form that the comment on `is_boxes` describes.
bool labels_classes(const Learnt& learnt, std::size_t count) {
  if (learnt.ids.size() != learnt.names.size() || learnt.ids.size() < count) return false;
  const auto own = std::span(learnt.ids).first(count);
  return std::set(own.begin(), own.end()).size() == count &&
         std::set(learnt.ids.begin(), learnt.ids.end()).size() == count;
}

void settle_boxes(const Value& value, const FeatureSpec& feature, BoxesFeature& boxes) {
  if (const Value* on_missing = value.find("on_missing")) {
    refuse(*on_missing, "does not apply to boxes: an image without any is all background");
  }
  if (!boxes.names.empty()) {
    const Value& names = value.at("names");
    if (!boxes.label_map.empty()) refuse(names, "cannot be used together with label_map");
    require_distinct(names, boxes.names);
    if (boxes.names.size() > kMaxBoxClasses) {
      refuse(names, "has more than " + counted(kMaxBoxClasses, "name"));
    }
    if (boxes.count == 0) boxes.count = static_cast<std::uint32_t>(boxes.names.size());
    if (boxes.count != boxes.names.size()) {
      refuse(value, fmt::format("has count = {}, but {}", boxes.count,
                                counted(boxes.names.size(), "name")));
    }
  }
  if (boxes.count == 0) {
    refuse(value, boxes.label_map.empty()
                      ? "needs count, the number of its classes without the background, or names"
                      : "needs count, the number of its label map's classes without the "
                        "background: servers size the model without reading any file");
  }
  if (feature.learnt && !labels_classes(*feature.learnt, boxes.count)) {
    refuse(value.at("learnt"), "needs a name and an id of its own for each class");
  }
}

void check_ids(const Value& value, const FeatureSpec& feature, const IdFeature& ids) {
  if (const Value* cross = value.find("cross")) {
    if (ids.cross.size() < 2) refuse(*cross, "needs two or more keys or id features");
    if (!feature.from.empty()) refuse(*cross, "cannot be used together with from");
    if (!ids.boundaries.empty()) {
      refuse(*cross, "cannot be used together with boundaries; cross a feature that has them");
    }
  }
  if (std::ranges::adjacent_find(ids.boundaries, std::greater_equal()) != ids.boundaries.end()) {
    refuse(value.at("boundaries"), "must rise from each number to the next");
  }
  if (!ids.weights.empty() && ids.weights.size() != field_count(feature)) {
    refuse(value.at("weights"),
           fmt::format("names {}, but the feature has {} and needs one for each",
                       counted(ids.weights.size(), "key"), counted(field_count(feature), "field")));
  }
  if (const Value* on_missing = value.find("on_missing");
      on_missing != nullptr && on_missing->is_number()) {
    refuse_as_not(*on_missing, R"("error" or "skip"; without it, an absent value gives no id)");
  }
}

/// A part of a cross is the id feature of that name if there is one, and otherwise a key. `value`
/// has the features in their order.
void settle_id_sources(const Value& value, std::vector<FeatureSpec>& features) {
  std::map<std::string_view, const FeatureSpec*> id_features;
  for (const FeatureSpec& feature : features) {
    if (std::holds_alternative<IdFeature>(feature.kind)) id_features[feature.name] = &feature;
  }
  std::uint64_t copied_bytes = 0;
  const auto count_copies = [&](const Value& cause, const IdFeature& ids, std::size_t copies) {
    copied_bytes += copies * ((ids.boundaries.size() * sizeof(double)) + ids.separator.size() +
                              ids.space.size());
    if (copied_bytes <= kMaxIdSettingBytes) return;
    refuse(cause,
           fmt::format(
               "makes the boundaries, separators and spaces of all fields take more than {} MiB",
               kMaxIdSettingBytes >> 20));
  };
  for (std::size_t i = 0; i < features.size(); ++i) {
    auto* ids = std::get_if<IdFeature>(&features[i].kind);
    if (ids == nullptr) continue;
    count_copies(value.items[i], *ids, std::max(field_count(features[i]), ids->cross.size()));
    for (const std::string& name : ids->cross) {
      const auto found = id_features.find(name);
      if (found == id_features.end()) {
        ids->parts.push_back({.key = name, .separator = ids->separator, .space = name});
        continue;
      }
      const FeatureSpec& part = *found->second;
      const Value& cross = value.items[i].at("cross");
      if (!std::get<IdFeature>(part.kind).cross.empty()) {
        refuse(cross, fmt::format("names {}, which is a cross; name its parts", in_quotes(name)));
      }
      if (field_count(part) > 1) {
        refuse(cross, fmt::format("names {}, which has {}; a part of a cross has one",
                                  in_quotes(name), counted(field_count(part), "field")));
      }
      count_copies(cross, std::get<IdFeature>(part.kind), 1);
      ids->parts.push_back(id_sources(part).front());
      copied_bytes += ids->parts.back().key.size() + ids->parts.back().weights.size();
    }
  }
}

/// Checks the keys of a feature against each other, and fills in those that follow from others.
void settle(const Value& value, FeatureSpec& feature) {
  if (feature.on_missing.is_learnt() &&
      (!std::holds_alternative<NumberFeature>(feature.kind) || is_calendar(feature))) {
    refuse(value.at("on_missing"),
           "can be a mean or a median only for a number without a calendar");
  }
  if (auto* number = std::get_if<NumberFeature>(&feature.kind)) {
    return settle_number(value, feature, *number);
  }
  if (const auto* ids = std::get_if<IdFeature>(&feature.kind))
    return check_ids(value, feature, *ids);
  if (feature.from.size() > 1) {
    refuse(value.at("from"), "names several keys, as only numbers and ids may");
  }
  if (auto* classes = std::get_if<ClassFeature>(&feature.kind)) {
    settle_classes(value, feature, *classes);
  } else if (auto* boxes = std::get_if<BoxesFeature>(&feature.kind)) {
    settle_boxes(value, feature, *boxes);
  } else if (feature.on_missing.action == OnMissing::Action::fill) {
    refuse_as_not(value.at("on_missing"), R"("error" or "skip")");
  }
}

}  // namespace

void FeaturesForm::read(const Value& value, std::vector<FeatureSpec>& field) {
  if (value.type != Value::Type::table) refuse_as_not(value, "a table");
  if (value.items.empty()) refuse(value, "is empty");
  for (const Value& item : value.items) {
    Name::check(item, item.key);
    kFeature.read(item, field.emplace_back(FeatureSpec{.name = item.key}));
    settle(item, field.back());
  }
  settle_id_sources(value, field);
  std::ranges::sort(field, {}, &FeatureSpec::name);
}

Value FeaturesForm::write(const std::vector<FeatureSpec>& field) {
  Value table{.type = Value::Type::table};
  for (const FeatureSpec& feature : field)
    table.items.emplace_back(kFeature.write(feature)).key = feature.name;
  return table;
}

}  // namespace holdfast
