#include "data/formats/column_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "data/formats/numbers.h"
#include "data/formats/table_layout.h"

namespace holdfast {

ColumnNames::ColumnNames(const DataFile& file, std::vector<std::string> names)
    : file_(file), names_(std::move(names)) {
  for (std::size_t i = 0; i < names_.size(); ++i) by_loose_name_.emplace(loose_name(names_[i]), i);
}

std::optional<std::size_t> ColumnNames::find(std::string_view name) const {
  std::vector<std::size_t> alike;
  std::vector<std::size_t> same;
  for (auto [entry, end] = by_loose_name_.equal_range(loose_name(name)); entry != end; ++entry) {
    (names_[entry->second] == name ? same : alike).push_back(entry->second);
  }
  std::vector<std::size_t>& found = same.empty() ? alike : same;
  if (found.size() > 1) {
    std::ranges::sort(found);
    file_.refuse(fmt::format("has {} twice, as columns {} and {}: rename one", quoted_excerpt(name),
                             found[0] + 1, found[1] + 1));
  }
  return found.empty() ? std::nullopt : std::optional(found.front());
}

}  // namespace holdfast
