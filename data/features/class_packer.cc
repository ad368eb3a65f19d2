#include "data/features/class_packer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/features.h"
#include "core/job/value.h"

namespace holdfast {
namespace {

class ClassPacker final : public Packer {
 public:
  explicit ClassPacker(const FeatureSpec& feature)
      : feature_(feature),
        exact_spelling_(std::get<ClassFeature>(feature.kind).exact_spelling),
        count_(class_count(feature)),
        index_(feature) {}

  std::optional<Flaw> pack(std::span<const Field> fields, Words& words) const override {
    const Field& field = fields.front();
    if (field.size() > 1) {
      return Flaw{0, fmt::format("has {}, but features.{} is one class",
                                 counted(field.size(), "value"), feature_.name)};
    }
    if (index_.is_numbered() && !field.integers.empty() && field.integers.front() >= 0 &&
        field.integers.front() < count_) {
      put_number(words, static_cast<std::uint32_t>(field.integers.front()));
      return std::nullopt;
    }
    const std::optional<std::string> name = class_name(field, exact_spelling_);
    if (!name) {
      if (feature_.on_missing.action != OnMissing::Action::fill) return Flaw{};
      put_number(words, static_cast<std::uint32_t>(feature_.on_missing.value));
      return std::nullopt;
    }
    const std::optional<std::uint32_t> number = index_.find(*name);
    if (!number) return Flaw{0, complaint_of(class_text(field).value_or(""))};
    put_number(words, *number);
    return std::nullopt;
  }

 private:
  std::string complaint_of(const std::string& text) const {
    if (index_.is_numbered()) {
      return fmt::format(
          "is {}, but features.{}.count is {}, so classes are whole numbers from 0 to {} unless "
          "they are given names",
          in_quotes(text), feature_.name, count_, count_ - 1);
    }
    constexpr std::size_t kShown = 8;
    const std::vector<std::string> names = class_names(feature_);
    const auto shown = std::span(names).first(std::min(names.size(), kShown));
    return fmt::format("is {}, which is not among the classes of features.{} ({}{}){}",
                       in_quotes(text), feature_.name, fmt::join(shown, ", "),
                       names.size() > kShown ? ", ..." : "",
                       feature_.learnt ? ". Those were found in data.train: list them all as its "
                                         "names, or map spellings with values"
                                       : "");
  }

  const FeatureSpec& feature_;
  bool exact_spelling_;
  std::uint32_t count_;
  ClassIndex index_;
};

}  // namespace

ClassIndex::ClassIndex(const FeatureSpec& feature)
    : exact_spelling_(std::get<ClassFeature>(feature.kind).exact_spelling),
      count_(class_count(feature)) {
  const auto& classes = std::get<ClassFeature>(feature.kind);
  for (const auto& [name, number] : classes.values) add(name, number, feature);
  const std::vector<std::string>& names = feature.learnt ? feature.learnt->names : classes.names;
  for (std::uint32_t number = 0; number < names.size(); ++number) {
    add(names[number], number, feature);
  }
}

void ClassIndex::add(const std::string& name, std::uint32_t number, const FeatureSpec& feature) {
  const auto entry =
      by_name_.emplace(exact_spelling_ ? name : canonical_spelling(name), number).first;
  if (exact_spelling_) return;
  if (entry->second != number && !feature.learnt) {
    throw InputError(printable(
        fmt::format("features.{} has two classes that are spellings of {}. Keep one, or set its "
                    "exact_spelling = true",
                    feature.name, in_quotes(entry->first))));
  }
  if (const std::optional<double> value = value_of(entry->first)) {
    std::optional<std::uint32_t>& known = by_value_.emplace(*value, entry->second).first->second;
    if (known != entry->second) known.reset();
  }
}

std::optional<double> ClassIndex::value_of(const std::string& name) const {
  if (exact_spelling_) return parse_real(name);
  if (name == "true" || name == "false") return name == "true" ? 1 : 0;
  const std::optional<double> value = parse_real(name);
  // From here on, several whole numbers are one double.
  return value && std::abs(*value) < 0x1p53 ? value : std::nullopt;
}

std::optional<std::uint32_t> ClassIndex::find(const std::string& text) const {
  if (const auto found = by_name_.find(text); found != by_name_.end()) return found->second;
  const std::string name = exact_spelling_ ? text : canonical_spelling(text);
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;

  const std::optional<double> value = value_of(name);
  if (!value) return std::nullopt;
  if (is_numbered()) {
    const bool is_class = *value >= 0 && *value < count_ && *value == std::floor(*value);
    return is_class ? std::optional(static_cast<std::uint32_t>(*value)) : std::nullopt;
  }
  if (const auto found = by_name_.find(fmt::to_string(*value)); found != by_name_.end()) {
    return found->second;
  }
  const auto found = by_value_.find(*value);
  return found != by_value_.end() ? found->second : std::nullopt;
}

std::unique_ptr<Packer> make_class_packer(const FeatureSpec& feature) {
  return std::make_unique<ClassPacker>(feature);
}

}  // namespace holdfast
