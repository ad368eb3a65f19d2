#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/shape.h"

namespace holdfast {

/// A value in a JsonTree, which is followed in memory by all that it holds. An object holds each
/// name as a text, and then its value.
struct JsonValue {
  enum class Kind : std::uint8_t { null, boolean, number, text, list, object };

  /// Goes from one of a container's own items to the next.
  struct Iterator {
    const JsonValue* at;

    const JsonValue& operator*() const { return *at; }
    void operator++() { at = at->after(); }
    bool operator==(const Iterator&) const = default;
  };

  bool is_container() const { return kind == Kind::list || kind == Kind::object; }
  /// As it was written, but a text without its quotes and escapes. Empty for null and containers.
  std::string_view spelling() const { return is_container() ? "" : std::string_view(start, size); }

  const JsonValue* after() const { return this + 1 + (is_container() ? size : 0); }
  Iterator begin() const { return {this + 1}; }
  Iterator end() const { return {after()}; }

  /// Calls `visit(name, value)` for each member of an object.
  template <class Visit>
  void for_each_member(const Visit& visit) const {
    for (const JsonValue* name = this + 1; name != after(); name = name[1].after()) {
      visit(name->spelling(), name[1]);
    }
  }
  /// Null unless it is an object with such a member.
  const JsonValue* find(std::string_view name) const;
  /// Whether it is an empty row: null, or an object with nothing but nulls and empty texts in it.
  bool is_blank() const;
  /// How many items a list has.
  std::size_t length() const;
  /// The shape of lists within lists, going by the first item of each.
  Shape nesting() const;
  bool has_shape(const Shape& shape, std::size_t axis = 0) const;
  /// Appends every value that is not a list, from the value itself or from lists at any depth.
  void flatten(std::vector<const JsonValue*>& leaves) const;

  const char* start = "";
  /// The length of the spelling or, for a container, how many values lie within it.
  std::uint32_t size = 0;
  Kind kind = Kind::null;
};

/// Parsed JSON. Numbers keep their spelling, so that they are rounded once, as in a table, and ids
/// keep all their digits. As in TensorFlow Serving, NaN and Infinity may be written bare: they read
/// as null and as a number too large for a float.
class JsonTree {
 public:
  static constexpr std::size_t kMostDepth = 32;

  JsonTree() = default;
  JsonTree(const JsonTree&) = delete;
  JsonTree& operator=(const JsonTree&) = delete;

  /// The result lasts until the next call. Throws InputError, which begins with `name`.
  const JsonValue& parse(std::string_view text, std::string_view name);

 private:
  std::vector<JsonValue> values_;
  std::string spellings_;
};

}  // namespace holdfast
