#include "model/layers/custom_options.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <limits>

#include "core/base/text.h"
#include "core/job/json_text.h"
#include "core/job/table.h"

namespace holdfast {
namespace {

std::int64_t as_integer(const Value& value) {
  if (value.type != Value::Type::integer ||
      value.number > std::numeric_limits<std::int64_t>::max()) {
    refuse_as_not(value, "a whole number");
  }
  return static_cast<std::int64_t>(value.number);
}

double as_number(const Value& value) {
  if (!value.is_number()) refuse_as_not(value, "a number");
  return static_cast<double>(value.number);
}

template <class Element>
std::vector<Element> as_list(const Value& value, Element (*convert)(const Value&)) {
  std::vector<Element> list;
  std::ranges::transform(form::elements(value), std::back_inserter(list), convert);
  return list;
}

}  // namespace

CustomOptions::CustomOptions(std::string_view json, std::string_view subject)
    : table_(parse_json(json, subject)) {
  table_.path = "options";
  assign_paths(table_);
}

bool CustomOptions::has(std::string_view key) {
  asked_.emplace_back(key);
  return table_.find(key) != nullptr;
}

bool CustomOptions::flag(std::string_view key) {
  bool flag = false;
  form::Flag::read(required(key), flag);
  return flag;
}

std::int64_t CustomOptions::integer(std::string_view key) { return as_integer(required(key)); }

double CustomOptions::number(std::string_view key) { return as_number(required(key)); }

std::string CustomOptions::text(std::string_view key) {
  const Value& value = required(key);
  if (value.type != Value::Type::text) refuse_as_not(value, "text in quotes");
  return value.text;
}

std::vector<std::int64_t> CustomOptions::integers(std::string_view key) {
  return as_list(required(key), as_integer);
}

std::vector<double> CustomOptions::numbers(std::string_view key) {
  return as_list(required(key), as_number);
}

void CustomOptions::require_all_read() const {
  const std::vector<std::string> keys = unread();
  if (keys.empty()) return;
  const std::optional<std::string> meant = nearest(keys.front(), asked_);
  refuse_at(table_, fmt::format("there is no option {}; {}", in_quotes(keys.front()),
                                meant ? "the nearest is " + in_quotes(*meant) : "it takes none"));
}

const Value& CustomOptions::required(std::string_view key) {
  if (has(key)) return table_.at(key);
  const std::optional<std::string> given = nearest(key, unread());
  refuse_at(table_,
            fmt::format("it needs the option {}{}", in_quotes(key),
                        given ? "; the nearest that is given is " + in_quotes(*given) : ""));
}

std::vector<std::string> CustomOptions::unread() const {
  std::vector<std::string> keys;
  for (const Value& member : table_.items) {
    if (std::ranges::count(asked_, member.key) == 0) keys.push_back(member.key);
  }
  return keys;
}

}  // namespace holdfast
