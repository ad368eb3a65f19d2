#include "core/job/setting.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <utility>

#include "core/base/text.h"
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
  explicit Setting(std::string_view text) : place_{.origin = fmt::format("--set {}", text)} {
    std::error_code ignored;
    place_.folder = std::filesystem::current_path(ignored);
    const auto nesting = std::ranges::count_if(text, [](char c) { return c == '[' || c == '{'; });
    if (nesting > kMaxBrackets) refuse_at(place_, "it has too many brackets");
  }

  void assign(Value& table, std::string_view assignment) const {
    const std::size_t equals = assignment.find('=');
    if (equals == kNowhere) refuse_at(place_, "expected KEY=VALUE, such as train.epochs=10");
    const std::string_view key = trimmed(assignment.substr(0, equals));
    if (std::ranges::count(key, '.') > Value::kMaxDepth) refuse_at(place_, "the key is too long");
    put(table, key, parse(trimmed(assignment.substr(equals + 1))));
  }

 private:
  static constexpr int kMaxBrackets = 1000;

  Value placed(Value value) const {
    value.origin = place_.origin;
    value.folder = place_.folder;
    return value;
  }

  Value parse(std::string_view text) const {
    const auto inner = [&] { return split_items(text.substr(1, text.size() - 2)); };
    Value value;
    if (text.starts_with('{') && text.ends_with('}')) {
      value.type = Value::Type::table;
      for (const std::string_view item : inner()) assign(value, as_assignment(item));
    } else if (text.starts_with('[') && text.ends_with(']')) {
      value.type = Value::Type::list;
      for (const std::string_view item : inner()) value.items.push_back(parse(trimmed(item)));
    } else {
      value = parse_scalar(text);
      value.spelling = text;
    }
    return placed(std::move(value));
  }

  /// The length of the first name in `key`. Names may hold dots, so the longest known one wins.
  static std::size_t first_name_length(std::string_view key, std::span<const std::string> known) {
    std::size_t length = std::min(key.find('.'), key.size());
    for (const std::string& name : known) {
      if (key == name || key.starts_with(name + ".")) length = std::max(length, name.size());
    }
    return length;
  }

  void put(Value& parent, std::string_view key, Value value) const {
    const bool in_list = parent.type == Value::Type::list;
    std::vector<std::string> names;
    names.reserve(parent.items.size());
    for (const Value& item : parent.items) {
      names.push_back(in_list ? item.name().value_or("") : item.key);
    }
    const std::string_view name = key.substr(0, first_name_length(key, names));
    if (name.empty()) refuse_at(place_, "the key has an empty part");

    const auto index = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
    if (index == names.size()) {
      if (in_list) refuse_name(parent, name, names);
      parent.set(name, placed({.type = Value::Type::table}));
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

  [[noreturn]] void refuse_name(const Value& list, std::string_view name,
                                std::vector<std::string> names) const {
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
  Setting(setting).assign(root, setting);
}

}  // namespace holdfast
