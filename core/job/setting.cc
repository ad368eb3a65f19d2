#include "core/job/setting.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <utility>

#include "core/base/text.h"
#include "core/job/job_limits.h"
#include "core/job/toml_text.h"

namespace holdfast {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

/// Cuts at the commas that are outside brackets and quotes. A last empty part is dropped.
std::vector<std::string_view> split_items(std::string_view text) {
  std::vector<std::string_view> items;
  std::size_t start = 0;
  int depth = 0;
  char quote = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (quote != 0) {
      if (letter == '\\' && quote == '"') ++i;
      if (letter == quote) quote = 0;
    } else if (letter == '"' || letter == '\'') {
      quote = letter;
    } else if (letter == '[' || letter == '{') {
      ++depth;
    } else if (letter == ']' || letter == '}') {
      --depth;
    } else if (letter == ',' && depth == 0) {
      items.push_back(text.substr(start, i - start));
      start = i + 1;
    }
  }
  if (!trimmed(text.substr(start)).empty()) items.push_back(text.substr(start));
  return items;
}

/// `"key": value`, as JSON and Python write a table's member, becomes `key=value`.
std::string as_assignment(std::string_view member) {
  member = trimmed(member);
  const bool is_quoted = member.starts_with('"') || member.starts_with('\'');
  const std::size_t end = is_quoted ? member.find(member.front(), 1) : kNowhere;
  const std::string_view rest = end == kNowhere ? "" : trimmed(member.substr(end + 1));
  if (!rest.starts_with(':') && !rest.starts_with('=')) return std::string(member);
  return fmt::format("{}={}", member.substr(1, end - 1), rest.substr(1));
}

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

Value parse_scalar(std::string_view text) {
  if (auto value = parse_toml_value(text); value && !text.ends_with(',')) return *value;
  // What shells and scripts print, and TOML does not allow: ".5", "007", "True".
  if (text == "True" || text == "False") return {.type = Value::Type::flag, .flag = text == "True"};
  if (const auto whole = parse_number<std::uint64_t>(text)) {
    return {.type = Value::Type::integer, .number = static_cast<long double>(*whole)};
  }
  if (const auto real = parse_number<double>(text))
    return {.type = Value::Type::real, .number = *real};
  return {.type = Value::Type::text, .text = std::string(text)};
}

class Setting {
 public:
  explicit Setting(std::string_view text) : place_{.origin = "--set " + abridged(text)} {
    std::error_code ignored;
    place_.folder = std::filesystem::current_path(ignored);
  }

  /// `depth` is that of `table` in the document.
  void assign(Value& table, std::string_view assignment, std::ptrdiff_t depth) const {
    const std::size_t equals = assignment.find('=');
    if (equals == kNowhere) refuse_at(place_, "expected KEY=VALUE, such as train.epochs=10");
    const std::string_view key = trimmed(assignment.substr(0, equals));
    put(table, key,
        parse(trimmed(assignment.substr(equals + 1)), depth + 1 + std::ranges::count(key, '.')));
  }

 private:
  Value placed(Value value) const {
    value.origin = place_.origin;
    value.folder = place_.folder;
    return value;
  }

  Value parse(std::string_view text, std::ptrdiff_t depth) const {
    if (depth > Value::kMaxDepth) refuse_depth(place_);
    const auto inner = [&] { return split_items(text.substr(1, text.size() - 2)); };
    Value value;
    if (text.starts_with('{') && text.ends_with('}')) {
      value.type = Value::Type::table;
      const std::vector<std::string_view> members = inner();
      if (members.size() > kMaxKeysInSetting) {
        refuse_at(place_, "it has a table of more than " + counted(kMaxKeysInSetting, "key"));
      }
      for (const std::string_view item : members) assign(value, as_assignment(item), depth);
    } else if (text.starts_with('[') && text.ends_with(']')) {
      value.type = Value::Type::list;
      for (const std::string_view item : inner())
        value.items.push_back(parse(trimmed(item), depth + 1));
    } else {
      value = parse_scalar(text);
      value.spelling = text;
    }
    return placed(std::move(value));
  }

  static std::string_view name_in(const Value& parent, const Value& item) {
    if (parent.type != Value::Type::list) return item.key;
    const Value* name = item.find("name");
    if (name == nullptr) return {};
    return name->spelling && name->type != Value::Type::text ? *name->spelling : name->text;
  }

  /// The first name in `key`. Names may hold dots, so the longest known one wins.
  static std::string_view first_name(std::string_view key, const Value& parent) {
    std::size_t length = key.find('.');
    if (length == kNowhere) return key;
    for (const Value& item : parent.items) {
      const std::string_view name = name_in(parent, item);
      if (key.starts_with(name) && (key.size() == name.size() || key[name.size()] == '.')) {
        length = std::max(length, name.size());
      }
    }
    return key.substr(0, length);
  }

  void put(Value& parent, std::string_view key, Value value) const {
    const bool in_list = parent.type == Value::Type::list;
    const std::string_view name = first_name(key, parent);
    if (name.empty()) refuse_at(place_, "the key has an empty part");

    const auto is_it = [&](const Value& item) { return name_in(parent, item) == name; };
    const auto index =
        static_cast<std::size_t>(std::ranges::find_if(parent.items, is_it) - parent.items.begin());
    if (index == parent.items.size()) {
      if (in_list) refuse_name(parent, name);
      parent.items.push_back(placed({.type = Value::Type::table, .key = std::string(name)}));
    }
    Value& child = parent.items[index];
    if (name.size() < key.size()) {
      open(child);
      put(child, key.substr(name.size() + 1), std::move(value));
      return;
    }
    if (in_list && value.type == Value::Type::table && !value.name()) {
      value.set("name", child.at("name"));
    }
    value.key = child.key;
    child = std::move(value);
  }

  /// Makes sure that `value` can have keys.
  void open(Value& value) const {
    if (value.key == "learning_rate" && value.is_number()) {
      // A plain rate is short for a constant schedule.
      Value schedule = placed({.type = Value::Type::table, .key = value.key});
      schedule.set("initial", std::move(value));
      value = std::move(schedule);
    }
    if (value.type != Value::Type::table && value.type != Value::Type::list) {
      refuse_at(place_, value.key + " is a single value and has no keys");
    }
  }

  [[noreturn]] void refuse_name(const Value& list, std::string_view name) const {
    std::vector<std::string> names;
    names.reserve(list.items.size());
    for (const Value& item : list.items) names.emplace_back(name_in(list, item));
    std::erase(names, "");
    if (names.empty()) refuse_at(place_, list.key + " is a list: set it whole, as [a, b]");
    refuse_at(place_, fmt::format("none of the {} is named {}; the nearest is {}", list.key,
                                  in_quotes(name), in_quotes(*nearest(name, names))));
  }

  /// The origin and folder of all that the setting makes.
  Value place_;
};

}  // namespace

void apply_setting(Value& root, std::string_view setting) {
  Setting(setting).assign(root, setting, 0);
}

}  // namespace holdfast
