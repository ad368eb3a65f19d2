#include "core/job/name_forms.h"

#include <fmt/core.h>

#include <charconv>
#include <set>

#include "core/base/text.h"
#include "core/job/job_limits.h"

namespace holdfast {
namespace {

constexpr std::size_t kMaxColumns = 1 << 20;

/// As in "C{1..26}" and "day_{01..12}_sales".
struct NameRange {
  std::string_view before;
  std::string_view after;
  std::uint64_t first;
  std::uint64_t last;
  std::size_t digits;
};

/// Nothing if `name` holds no range.
std::optional<NameRange> range_in(const Value& value, std::string_view name) {
  const std::size_t open = name.find('{');
  const std::size_t dots = name.find("..", open);
  const std::size_t close = name.find('}', dots);
  if (close == std::string_view::npos) return std::nullopt;
  const auto parse = [&](std::size_t begin, std::size_t end) {
    std::uint32_t number = 0;
    const auto result = std::from_chars(&name[begin], &name[end], number);
    if (result.ec != std::errc() || result.ptr != &name[end]) {
      refuse_as_not(value, R"(a name, or a range of names such as "C{1..26}")");
    }
    return std::uint64_t{number};
  };
  const std::uint64_t first = parse(open + 1, dots);
  const std::uint64_t last = parse(dots + 2, close);
  if (last < first) refuse_as_not(value, "a rising range");
  return NameRange{name.substr(0, open), name.substr(close + 1), first, last, dots - open - 1};
}

/// False if `name` holds no range.
bool expand_range(const Value& value, std::string_view name, std::vector<std::string>& names) {
  const std::optional<NameRange> range = range_in(value, name);
  if (!range) return false;
  const auto& [before, after, first, last, digits] = *range;
  if (names.size() + (last - first) >= kMaxColumns) {
    refuse_as_not(value, "a rising range of at most " + counted(kMaxColumns, "name"));
  }
  for (std::uint64_t number = first; number <= last; ++number) {
    names.push_back(fmt::format("{}{:0{}}{}", before, number, digits, after));
  }
  return true;
}

}  // namespace

void form::Text::read(const Value& value, std::string& field) {
  const std::optional<std::string> text =
      value.type == Value::Type::integer && !value.spelling
          ? std::optional(std::to_string(static_cast<std::int64_t>(value.number)))
          : value.as_text();
  if (!text) refuse_as_not(value, "text in quotes");
  field = *text;
}

void form::RepeatableKeys::read(const Value& value, std::vector<std::string>& field) {
  for (const Value& item : elements(value)) {
    std::string name;
    Name::read(item, name);
    if (!expand_range(item, name, field)) field.push_back(name);
  }
}

void form::Keys::read(const Value& value, std::vector<std::string>& field) {
  RepeatableKeys::read(value, field);
  require_distinct(value, field);
}

void require_distinct(const Value& list, const std::vector<std::string>& names) {
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) refuse(list, "names " + in_quotes(name) + " twice");
  }
}

void require_bearable_ranges(const Value& root) {
  std::uint64_t names = 0;
  const auto count = [&](const Value* table, std::string_view key) {
    const Value* list = table != nullptr ? table->find(key) : nullptr;
    if (list == nullptr) return;
    for (const Value& item : form::elements(*list)) {
      const std::optional<NameRange> range = range_in(item, item.text);
      if (range) names += (range->last - range->first + 1) * weight_of_text(item.text.size());
      if (names <= kMaxExpandedNames) continue;
      refuse(item,
             "makes the job's ranges expand to more than " + counted(kMaxExpandedNames, "name"));
    }
  };
  if (const Value* data = root.find("data")) {
    count(data, "columns");
    count(data->find("holdout"), "key");
  }
  const Value* features = root.find("features");
  if (features == nullptr) return;
  for (const Value& feature : features->items) {
    for (const std::string_view key : {"from", "cross", "weights"}) count(&feature, key);
  }
}

}  // namespace holdfast
