#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace holdfast {

/// A field of a protocol buffer that was written as text. A list gives one for each element.
struct ProtoField {
  /// A `word` is a number or an enumerator.
  enum class Type : std::uint8_t { word, text, message };

  std::string name;
  /// The line of the field's name, from 1.
  std::size_t line = 0;
  Type type = Type::word;
  /// A word as it is spelt, or a text with its escapes undone.
  std::string value;
  /// The fields of a nested message.
  std::vector<ProtoField> fields;
};

/// The fields of the outermost message. It needs no schema. Throws as `refuse_line` does.
std::vector<ProtoField> parse_proto_text(std::string_view text, std::string_view origin);

/// Throws InputError: "ORIGIN, line 3: complaint".
[[noreturn]] void refuse_line(std::string_view origin, std::size_t line,
                              std::string_view complaint);

}  // namespace holdfast
