#include "model/warm_start/inherited_features.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <set>
#include <utility>

#include "core/base/error.h"
#include "core/job/features.h"
#include "data/features/spelling.h"
#include "data/survey.h"

namespace holdfast {
namespace {

using Names = std::vector<std::string>;

/// A taken layer with no other weights between it and the feature, as its input or as its target.
std::optional<std::string> layer_tied_to(const std::string& feature, const ModelSpec& model,
                                         const TakenTensors& taken) {
  std::optional<std::string> tied;
  const auto has_weights = [&](const LayerSpec& layer) {
    const std::string prefix = layer.name + ".";
    auto tensor = taken.lower_bound(prefix);
    const auto first = tensor;
    for (; tensor != taken.end() && tensor->first.starts_with(prefix); ++tensor) {
      if (tensor->second && !tied) tied = layer.name;
    }
    return tensor != first;
  };
  std::set<std::string> after{feature};
  for (const LayerSpec& layer : model.layers) {
    const bool reads_it = std::ranges::any_of(
        layer.inputs, [&](const std::string& input) { return after.contains(input); });
    if (reads_it && !has_weights(layer)) after.insert(layer.name);
  }
  std::set<std::string> before;
  if (after.contains(model.loss.target)) before.insert(model.loss.input);
  for (const LossSpec& loss : model.other_losses) {
    if (after.contains(loss.target)) before.insert(loss.input);
  }
  for (const LayerSpec& layer : std::views::reverse(model.layers)) {
    if (before.contains(layer.name) && !has_weights(layer)) {
      before.insert(layer.inputs.begin(), layer.inputs.end());
    }
  }
  return tied;
}

Names columns_of(const FeatureSpec& feature) {
  return feature.from.empty() ? Names{feature.name} : feature.from;
}

/// The feature of `source` with the same name, or else the same columns. Null if there is none.
const FeatureSpec* counterpart_of(const FeatureSpec& feature, const Job& source) {
  auto found = std::ranges::find(source.features, feature.name, &FeatureSpec::name);
  if (found == source.features.end()) {
    found = std::ranges::find_if(source.features, [&](const FeatureSpec& other) {
      return columns_of(other) == columns_of(feature) && other.rows == feature.rows;
    });
  }
  return found != source.features.end() && found->kind.index() == feature.kind.index() ? &*found
                                                                                       : nullptr;
}

/// The class names of a class or boxes feature, with numbers for classes that have no name.
Names names_or_numbers(const FeatureSpec& feature) {
  Names names = class_names(feature);
  while (names.size() < class_count(feature)) names.push_back(std::to_string(names.size()));
  return names;
}

/// What the job would learn from its own data, found out when it is first asked for.
class OwnFeatures {
 public:
  OwnFeatures(Job job, bool has_data) : job_(std::move(job)), has_data_(has_data) {}

  /// Null if the data cannot tell.
  const FeatureSpec* find(const std::string& name) {
    if (has_data_ && !std::exchange(is_surveyed_, true)) {
      try {
        survey_data(job_, std::array{Split::train});
      } catch (const InputError&) {
        has_data_ =
            false;  // The job's own survey says what is still wrong with the source's classes.
      }
    }
    return has_data_ ? &*std::ranges::find(job_.features, name, &FeatureSpec::name) : nullptr;
  }

 private:
  Job job_;
  bool has_data_;
  bool is_surveyed_ = false;
};

/// Makes one feature agree with the weights of `layer`, which were trained with `theirs`.
class FeatureInheritance {
 public:
  FeatureInheritance(FeatureSpec& feature, const FeatureSpec& theirs, std::string layer,
                     OwnFeatures& own, Names& lines)
      : feature_(feature), theirs_(theirs), layer_(std::move(layer)), own_(own), lines_(lines) {}

  void inherit() {
    if (std::holds_alternative<NumberFeature>(feature_.kind)) return inherit_scaling();
    if (const auto* image = std::get_if<ImageFeature>(&feature_.kind)) {
      return require_divisor(std::get<ImageFeature>(theirs_.kind).divide_by, image->divide_by);
    }
    const auto* classes = std::get_if<ClassFeature>(&feature_.kind);
    if (classes == nullptr && !is_boxes(feature_)) return;
    if (classes != nullptr && (!classes->names.empty() || !classes->values.empty())) {
      return require_same_places("class", names_or_numbers(theirs_), class_names(feature_));
    }
    if (class_names(theirs_).empty() && class_count(feature_) > 0) return;
    const FeatureSpec* own = own_.find(feature_.name);
    if (own != nullptr && (classes == nullptr || !own->learnt)) {
      return require_same_places("class", class_names(theirs_), names_or_numbers(*own));
    }
    if (classes != nullptr)
      inherit_classes(own != nullptr ? own->learnt->names : Names{}, classes->count);
  }

 private:
  [[noreturn]] void refuse(const std::string& change, std::string_view remedy) const {
    throw InputError(fmt::format(
        R"(features.{}: {}, so the weights of the layer "{}" would be misread; {}, or give that layer another name to start it afresh)",
        feature_.name, change, layer_, remedy));
  }

  /// Spellings of one class compare equal.
  std::string compared(const std::string& name) const {
    const auto* classes = std::get_if<ClassFeature>(&feature_.kind);
    return classes != nullptr && !classes->exact_spelling ? canonical_spelling(name) : name;
  }

  void require_divisor(double before, double now) const {
    if (before == now) return;
    refuse(fmt::format("divide_by was {} and is now {}", before, now), "undo that");
  }

  void require_same_places(std::string_view noun, const Names& before, const Names& now) const {
    std::map<std::string, std::size_t> places;
    for (std::size_t place = 0; place < before.size(); ++place)
      places.emplace(compared(before[place]), place);
    for (std::size_t place = 0; place < now.size(); ++place) {
      const auto old = places.find(compared(now[place]));
      if (old == places.end() || (place < before.size() && compared(before[place]) == old->first))
        continue;
      refuse(fmt::format(R"(the {} "{}" was number {} and is now number {})", noun, now[place],
                         old->second + 1, place + 1),
             "list them in the earlier order");
    }
  }

  void inherit_scaling() {
    const auto& now = std::get<NumberFeature>(feature_.kind);
    const auto& before = std::get<NumberFeature>(theirs_.kind);
    require_same_places("column", columns_of(theirs_), columns_of(feature_));
    require_divisor(before.divide_by, now.divide_by);
    if (before.transform != now.transform) refuse("its transform has changed", "undo that");
    if (before.normalize != now.normalize) refuse("its normalize has changed", "undo that");
    if (before.calendar != now.calendar) refuse("its calendar has changed", "undo that");
    const bool fills_alike = feature_.on_missing == theirs_.on_missing;
    if (!theirs_.learnt || is_calendar(feature_)) return;
    if (now.normalize == Normalize::none && !fills_alike) return;
    const std::int64_t places = now.shape.empty() ? 1 : now.shape.back();
    if (std::ssize(theirs_.learnt->scales) != places) refuse("its shape has changed", "undo that");

    // The feature's filler for missing values is learnt too.
    const FeatureSpec* own = fills_alike ? nullptr : own_.find(feature_.name);
    Learnt learnt = own != nullptr && own->learnt ? *own->learnt : *theirs_.learnt;
    learnt.offsets = theirs_.learnt->offsets;
    learnt.scales = theirs_.learnt->scales;
    learnt.in_doubles = theirs_.learnt->in_doubles;
    feature_.learnt = std::move(learnt);
    lines_.push_back(fmt::format("features.{} keeps its scaling", feature_.name));
  }

  /// A class that is new takes a free place, or else that of one which the data no longer has.
  void inherit_classes(const Names& found, std::uint32_t count) {
    Learnt learnt = theirs_.learnt.value_or(Learnt{.names = names_or_numbers(theirs_)});
    Names& names = learnt.names;
    if (count > 0 && names.size() > count) refuse("its count has changed", "undo that");
    std::set<std::string> known;
    for (const std::string& name : names) known.insert(compared(name));
    const std::set<std::string> present(found.begin(), found.end());
    const std::size_t room = count > 0 ? count : class_count(theirs_);
    lines_.push_back(fmt::format("features.{} keeps its classes", feature_.name));
    std::size_t place = 0;
    for (const std::string& name : found) {
      if (known.contains(name)) continue;
      if (names.size() < room) {
        names.push_back(name);
        continue;
      }
      while (place < names.size() && present.contains(compared(names[place]))) ++place;
      if (place == names.size()) {
        refuse(fmt::format(R"(there is no place for the new class "{}")", name),
               "give the model a unit for each class");
      }
      lines_.back() += fmt::format(R"(; "{}" takes the place of "{}")", name, names[place]);
      names[place] = name;
    }
    if (count == 0) {
      while (names.size() < room) names.push_back(std::to_string(names.size()));
    }
    feature_.learnt = std::move(learnt);
  }

  FeatureSpec& feature_;
  const FeatureSpec& theirs_;
  std::string layer_;
  OwnFeatures& own_;
  Names& lines_;
};

}  // namespace

Names inherit_features(const Job& source, const TakenTensors& taken, bool has_data, Job& job) {
  OwnFeatures own(job, has_data);
  Names lines;
  for (FeatureSpec& feature : job.features) {
    const FeatureSpec* theirs = counterpart_of(feature, source);
    std::optional<std::string> layer = layer_tied_to(feature.name, job.model, taken);
    if (theirs != nullptr && layer)
      FeatureInheritance(feature, *theirs, std::move(*layer), own, lines).inherit();
  }
  return lines;
}

}  // namespace holdfast
