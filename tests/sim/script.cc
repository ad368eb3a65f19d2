#include "tests/sim/script.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <sstream>
#include <utility>

namespace holdfast::sim {
namespace {

constexpr std::string_view kSeparator = "----";

}  // namespace

std::vector<ScriptBlock> parse_script(const std::string& text) {
  std::vector<ScriptBlock> blocks;
  ScriptBlock next;
  bool is_in_output = false;
  std::istringstream lines(text);
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    is_in_output &= !line.empty();
    if (line == kSeparator) {
      if (next.commands.empty()) {
        throw ScriptError(fmt::format(
            "line {}: no command comes before this; an empty line must end the output above",
            number));
      }
      next.line = number;
      blocks.push_back(std::exchange(next, {}));
      is_in_output = true;
    } else if (is_in_output) {
      blocks.back().output.push_back(line);
    } else {
      next.source.push_back(line);
      std::istringstream stream(line);
      const std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
      if (!words.empty() && !words[0].starts_with('#')) next.commands.push_back({number, words});
    }
  }
  if (blocks.empty() || !std::ranges::all_of(next.source, &std::string::empty)) {
    throw ScriptError(
        fmt::format("line {}: a script ends with \"{}\" and an output", number, kSeparator));
  }
  return blocks;
}

std::string format_script(const std::vector<ScriptBlock>& blocks) {
  std::string text;
  for (const ScriptBlock& block : blocks) {
    for (const std::string& line : block.source) text += line + '\n';
    text += fmt::format("{}\n", kSeparator);
    for (const std::string& line : block.output) text += line + '\n';
  }
  return text;
}

std::string difference(const Lines& expected, const Lines& actual) {
  std::string text;
  auto next = actual.begin();
  for (const std::string& line : expected) {
    const auto match = std::find(next, actual.end(), line);
    if (match == actual.end()) {
      text += fmt::format("- {}\n", line);
      continue;
    }
    for (; next != match; ++next) text += fmt::format("+ {}\n", *next);
    text += fmt::format("  {}\n", *next++);
  }
  for (; next != actual.end(); ++next) text += fmt::format("+ {}\n", *next);
  return text;
}

}  // namespace holdfast::sim
