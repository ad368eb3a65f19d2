#include "core/job/value.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/job_limits.h"

namespace holdfast {
namespace {

std::string summary(const Value& value) {
  switch (value.type) {
    case Value::Type::null:
      return "null";
    case Value::Type::flag:
      return value.flag ? "true" : "false";
    case Value::Type::integer:
      return fmt::format("{:.0f}", value.number);
    case Value::Type::real:
      return fmt::format("{}", static_cast<double>(value.number));
    case Value::Type::text:
      return "the text " + in_quotes(value.text);
    case Value::Type::list:
      return value.items.empty() ? "an empty list" : "a list";
    case Value::Type::table:
      break;
  }
  return "a table";
}

}  // namespace

const Value* Value::find(std::string_view name) const {
  if (type != Type::table) return nullptr;
  const auto found = std::ranges::find(items, name, &Value::key);
  return found == items.end() ? nullptr : &*found;
}

Value* Value::find(std::string_view name) {
  return const_cast<Value*>(std::as_const(*this).find(name));
}

const Value& Value::at(std::string_view name) const {
  const Value* member = find(name);
  expect(member != nullptr, "a required key is present");
  return *member;
}

Value& Value::set(std::string_view name, Value member) {
  member.key = name;
  if (Value* old = find(name)) return *old = std::move(member);
  return items.emplace_back(std::move(member));
}

std::optional<std::string> Value::name() const {
  const Value* member = find("name");
  return member != nullptr ? member->as_text() : std::nullopt;
}

std::optional<std::string> Value::as_text() const { return type == Type::text ? text : spelling; }

void assign_paths(Value& root) {
  const std::string prefix = root.path.empty() ? "" : root.path + ".";
  for (std::size_t i = 0; i < root.items.size(); ++i) {
    Value& item = root.items[i];
    const std::string name = root.type == Value::Type::table ? item.key : item.name().value_or("");
    item.path = abridged(name.empty() ? fmt::format("{}[{}]", root.path, i) : prefix + name);
    assign_paths(item);
  }
}

void refuse_at(const Value& value, std::string_view message) {
  throw InputError(printable(fmt::format("{}: {}", value.origin, message)));
}

void refuse(const Value& value, std::string_view complaint) {
  refuse_at(value, fmt::format("{} {}", value.path.empty() ? "it" : value.path, complaint));
}

void refuse_as_not(const Value& value, std::string_view wanted) {
  refuse(value, fmt::format("must be {}, not {}", wanted, summary(value)));
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  return fmt::format("\"{}{}\"", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

}  // namespace holdfast
