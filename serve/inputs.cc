#include "serve/inputs.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/job/value.h"
#include "data/formats/table_layout.h"

namespace holdfast {

Inputs::Inputs(const Job& job, const Job& trained) : job_(job) {
  std::vector<const FeatureSpec*> read;
  for (const FeatureSpec& feature : job.features) {
    const bool is_read = !std::holds_alternative<PassthroughFeature>(feature.kind);
    if (is_read) read.push_back(&feature);
    for (Key& key : keys_of(feature)) {
      add_column(key.name, is_read ? &feature : nullptr, is_read && !key.is_optional);
      keys_.push_back(std::move(key));
    }
  }
  if (const std::optional<WindowSpec>& window = job.data.window) {
    for (const std::string& name : window->group_by) add_column(name, nullptr, true);
    for (const std::string& name : window->order_by) add_column(name, nullptr, true);
  }
  if (read.size() == 1) only_feature_ = read.front();
  for (const FeatureSpec& feature : trained.features) {
    for (const Key& key : keys_of(feature)) {
      if (!find_column(key.name)) labels_.push_back(key.name);
    }
  }
}

void Inputs::add_column(const std::string& name, const FeatureSpec* feature, bool is_required) {
  const auto [entry, is_new] = by_name_.emplace(name, columns_.size());
  if (is_new) columns_.push_back({.name = name});
  by_loose_name_.emplace(loose_name(name), entry->second);
  InputColumn& column = columns_[entry->second];
  if (column.feature == nullptr) column.feature = feature;
  column.is_required |= is_required;
}

std::optional<std::size_t> Inputs::find_column(std::string_view name) const {
  if (const auto same = by_name_.find(name); same != by_name_.end()) return same->second;
  const auto alike = by_loose_name_.find(loose_name(name));
  return alike == by_loose_name_.end() ? std::nullopt : std::optional(alike->second);
}

std::string Inputs::list() const {
  constexpr std::size_t kShown = 20;
  std::vector<std::string_view> names;
  for (const InputColumn& column : columns_) {
    if (column.is_required) names.emplace_back(column.name);
  }
  const std::size_t shown = std::min(names.size(), kShown);
  return fmt::format("{}{}", fmt::join(std::span(names).first(shown), ", "),
                     names.size() > shown ? fmt::format(" and {} more", names.size() - shown) : "");
}

std::string Inputs::lacks(const InputColumn& column, std::vector<std::string> present) const {
  std::string text = "has no " + in_quotes(column.name);
  if (column.feature == nullptr) {
    text += ", which data.window needs";
  } else if (column.feature->name != column.name) {
    text += fmt::format(", which features.{} reads", column.feature->name);
  }
  constexpr std::size_t kLongestName = 200;
  std::erase_if(present, [&](const std::string& name) {
    return name.empty() || name.size() > kLongestName || find_column(name) ||
           std::ranges::count(labels_, name) > 0 ||
           std::ranges::count(job_.features, name, &FeatureSpec::name) > 0;
  });
  if (const std::optional<std::string> near = nearest(column.name, present)) {
    text += "; the nearest name that is not read is " + in_quotes(*near);
  }
  return printable(text);
}

}  // namespace holdfast
