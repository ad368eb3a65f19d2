#include "core/job/toml_text.h"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <fstream>

#include "core/base/encoding.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/job_limits.h"

namespace holdfast {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxFileBytes = 1 << 20;

Value from_toml(const toml::node& node, const std::string& file, const std::string& folder,
                int depth) {
  Value value{.origin = fmt::format("{}:{}", file, node.source().begin.line), .folder = folder};
  if (depth > Value::kMaxDepth) refuse_depth(value);
  if (const auto* flag = node.as_boolean()) {
    value.type = Value::Type::flag;
    value.flag = flag->get();
  } else if (const auto* integer = node.as_integer()) {
    value.type = Value::Type::integer;
    value.number = integer->get();
  } else if (const auto* real = node.as_floating_point()) {
    value.type = Value::Type::real;
    value.number = real->get();
  } else if (const auto* text = node.as_string()) {
    value.type = Value::Type::text;
    value.text = text->get();
  } else if (const auto* list = node.as_array()) {
    value.type = Value::Type::list;
    for (const auto& item : *list) value.items.push_back(from_toml(item, file, folder, depth + 1));
  } else if (const auto* table = node.as_table()) {
    value.type = Value::Type::table;
    for (const auto& [key, item] : *table) {
      value.items.emplace_back(from_toml(item, file, folder, depth + 1)).key = key.str();
    }
  } else {
    refuse_at(value, "no key takes a date or a time; put it in quotes if it is a name");
  }
  return value;
}

[[noreturn]] void refuse_file(const fs::path& file, std::string_view complaint) {
  throw InputError(printable(fmt::format("job file {} {}", file.string(), complaint)));
}

std::string read_bytes(const fs::path& file) {
  std::error_code ignored;
  if (fs::is_directory(file, ignored)) refuse_file(file, "is a folder, not a TOML file");
  std::ifstream stream(file, std::ios::binary);
  if (!stream) refuse_file(file, with_errno("cannot be opened"));
  std::string bytes(kMaxFileBytes + 1, '\0');
  stream.read(bytes.data(), std::ssize(bytes));
  if (stream.bad()) refuse_file(file, with_errno("cannot be read"));
  bytes.resize(static_cast<std::size_t>(stream.gcount()));
  if (bytes.size() > kMaxFileBytes) refuse_file(file, "is over 1 MiB: is it a TOML file?");
  return bytes;
}

std::string read_text(const fs::path& file) {
  const std::string bytes = read_bytes(file);
  if (bytes.empty()) refuse_file(file, "is empty");
  std::string text = decode_text(bytes, "", "job file " + file.string(), "Save it as UTF-8");
  if (text.find('\0') != std::string::npos) {
    refuse_file(file, "is binary, or UTF-16 without a byte order mark: save it as UTF-8");
  }
  return text;
}

/// The length of the TOML string that `text` begins with.
std::size_t string_length(std::string_view text) {
  const char quote = text.front();
  const std::string triple(3, quote);
  const std::string_view mark = text.substr(0, text.starts_with(triple) ? 3 : 1);
  for (std::size_t i = mark.size(); i < text.size(); ++i) {
    if (text[i] == '\\' && quote == '"') {
      ++i;
    } else if (text.substr(i).starts_with(mark)) {
      // Quotes just before a closing three belong to the string.
      return mark.size() == 1 ? i + 1 : std::min(text.find_first_not_of(quote, i), text.size());
    }
  }
  return text.size();
}

/// Where a dotted key or brackets go deeper than Value::kMaxDepth, if they do. The parser would
/// overflow the stack on a long dotted key, so this must be known first.
std::optional<std::size_t> find_deep_nesting(std::string_view text) {
  int dots = 0;
  int brackets = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '#') i = std::min(text.find('\n', i), text.size()) - 1;
    if (letter == '"' || letter == '\'') i += string_length(text.substr(i)) - 1;
    if (letter == '.') ++dots;
    if (letter == '=' || letter == ',' || letter == '\n') dots = 0;
    if (letter == '[' || letter == '{') ++brackets;
    if (letter == ']' || letter == '}') --brackets;
    if (std::max(dots, brackets) > Value::kMaxDepth) return i;
  }
  return std::nullopt;
}

/// Names the causes of a syntax error that are hard to see on the line itself.
std::string_view hint_for(std::string_view text, std::size_t line_number) {
  for (std::size_t i = 1; i < line_number; ++i) text.remove_prefix(text.find('\n') + 1);
  const std::string_view line = text.substr(0, text.find('\n'));
  const auto has = [&](std::string_view part) { return line.find(part) != std::string_view::npos; };
  if (has("\u201C") || has("\u201D") || has("\u2018")) return "; use straight quotes, not curly";
  if (has("```")) return "; remove the Markdown fence";
  if (has("\u00A0")) return "; the line has a no-break space";
  if (has("\\")) return "; write paths with / or in single quotes";
  if (line.find('\r') < line.size() - 1) return "; lines must end with LF or CRLF, not CR alone";
  return "";
}

}  // namespace

Value read_toml_file(const fs::path& file) {
  const std::string text = read_text(file);
  if (const std::optional<std::size_t> place = find_deep_nesting(text)) {
    const auto line = std::ranges::count(std::string_view(text).substr(0, *place), '\n') + 1;
    refuse_depth({.origin = fmt::format("{}:{}", file.string(), line)});
  }
  try {
    Value root = from_toml(toml::parse(text), file, fs::absolute(file).parent_path(), 0);
    root.origin = file;
    return root;
  } catch (const toml::parse_error& error) {
    const std::size_t line = error.source().begin.line;
    throw InputError(printable(fmt::format("{}:{}: not valid TOML: {}{}", file.string(), line,
                                           error.description(), hint_for(text, line))));
  }
}

std::optional<Value> parse_toml_value(std::string_view text) {
  if (find_deep_nesting(text)) return std::nullopt;
  try {
    // In brackets, so that a comment or a second key after the value does not pass.
    const toml::table table = toml::parse(fmt::format("v = [{}]", text));
    const toml::array* list = table["v"].as_array();
    if (table.size() != 1 || list == nullptr || list->size() != 1) return std::nullopt;
    const toml::node& node = list->front();
    if (!node.is_number() && !node.is_boolean() && !node.is_string()) return std::nullopt;
    return from_toml(node, "", "", 0);
  } catch (const toml::parse_error&) {
    return std::nullopt;
  }
}

}  // namespace holdfast
