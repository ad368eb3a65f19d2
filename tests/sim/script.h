#pragma once

#include <fmt/core.h>

#include <charconv>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// The format of tests/scenarios/*.txt: blocks of commands, a line "----", and the output that is
// expected of them, up to an empty line. Comments begin with '#', and stand before the "----".

namespace holdfast::sim {

/// A script is malformed, or asks for what cannot be done.
class ScriptError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using Lines = std::vector<std::string>;
using Words = std::span<const std::string>;

/// Throws ScriptError for a negative number too.
template <class Number>
Number parse_number(std::string_view word) {
  Number number{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error != std::errc() || end != word.data() + word.size() || word.starts_with('-')) {
    throw ScriptError(fmt::format("\"{}\" is not a number that fits here", word));
  }
  return number;
}

struct ScriptCommand {
  /// From 1.
  int line = 0;
  /// At least one.
  std::vector<std::string> words;
};

struct ScriptBlock {
  /// All before the "----" as it was written, with comments and empty lines.
  Lines source;
  std::vector<ScriptCommand> commands;
  /// Of the "----".
  int line = 0;
  Lines output;
};

/// Throws ScriptError if the text does not end with a block's output.
std::vector<ScriptBlock> parse_script(const std::string& text);
/// The inverse of `parse_script`.
std::string format_script(const std::vector<ScriptBlock>& blocks);

/// The lines of both, with "-" before those that were expected in vain and "+" before the others.
std::string difference(const Lines& expected, const Lines& actual);

}  // namespace holdfast::sim
