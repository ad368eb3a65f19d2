#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace holdfast {

/// A node of a document, whether it came from TOML, JSON or --set, that knows where it came from.
struct Value {
  enum class Type : std::uint8_t { null, flag, integer, real, text, list, table };

  /// Deeper documents are refused, which bounds every recursion over one.
  static constexpr int kMaxDepth = 64;

  Type type = Type::null;
  bool flag = false;
  /// Exact for every double and every 64-bit integer.
  long double number = 0;
  std::string text;
  /// A list's elements or a table's members.
  std::vector<Value> items;

  /// Its name in the table that holds it.
  std::string key;
  /// Its name in the whole document, such as "model.layers.hidden.units": see `assign_paths`.
  std::string path;
  /// "job.toml:12", "--set seed=3".
  std::string origin;
  /// What a file name in it is relative to.
  std::string folder;
  /// The characters as typed in --set, where only the key knows whether `7` is a number or a name.
  std::optional<std::string> spelling;

  bool is_number() const { return type == Type::integer || type == Type::real; }
  /// A table's member, or null.
  const Value* find(std::string_view name) const;
  Value* find(std::string_view name);
  /// A member that is known to exist.
  const Value& at(std::string_view name) const;
  /// Adds or replaces a member.
  Value& set(std::string_view name, Value member);
  /// The `name` of a table in a list, by which paths and --set know it.
  std::optional<std::string> name() const;
  /// The text that it stands for, if it can stand for any.
  std::optional<std::string> as_text() const;
};

static_assert(std::numeric_limits<long double>::digits >= 64);

/// Sets `path` in everything below `root`.
void assign_paths(Value& root);

/// Throws InputError: "ORIGIN: message".
[[noreturn]] void refuse_at(const Value& value, std::string_view message);
/// Throws InputError: "ORIGIN: PATH complaint".
[[noreturn]] void refuse(const Value& value, std::string_view complaint);
/// Throws InputError: "ORIGIN: PATH must be `wanted`, not VALUE".
[[noreturn]] void refuse_as_not(const Value& value, std::string_view wanted);

/// `text` in quotes for a message, cut short if it is long.
std::string in_quotes(std::string_view text);

}  // namespace holdfast
