#include "data/formats/proto_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/value.h"
#include "data/formats/encoding.h"

namespace holdfast {
namespace {

constexpr int kMaxDepth = 32;
/// Each element of a list gets a copy of the name.
constexpr std::size_t kMaxNameBytes = 100;

bool is_of_word(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9') ||
         std::string_view("_.+-").find(letter) != std::string::npos;
}

class Parser {
 public:
  Parser(std::string_view text, std::string_view origin) : rest_(text), origin_(origin) {}

  std::vector<ProtoField> read_all() && {
    std::vector<ProtoField> fields;
    for (skip_blanks(); !rest_.empty(); skip_blanks()) read_field(0, fields);
    return fields;
  }

 private:
  [[noreturn]] void refuse(std::string_view complaint) const {
    refuse_line(origin_, line_, complaint);
  }

  [[noreturn]] void refuse_as_not(std::string_view wanted) const {
    if (rest_.empty()) refuse(fmt::format("the file ends where {} should be", wanted));
    refuse(fmt::format("expected {}, not {}", wanted,
                       in_quotes(rest_.substr(0, rest_.find_first_of("\r\n")))));
  }

  void skip_blanks() {
    for (bool is_comment = false; !rest_.empty(); rest_.remove_prefix(1)) {
      const char letter = rest_.front();
      if (letter == '\n' || (letter == '\r' && !rest_.starts_with("\r\n"))) {
        ++line_;
        is_comment = false;
      } else if (letter == '#') {
        is_comment = true;
      } else if (!is_comment && std::string_view(" \t\r\v\f").find(letter) == std::string::npos) {
        return;
      }
    }
  }

  bool comes(char sign) {
    skip_blanks();
    return rest_.starts_with(sign);
  }

  bool take(char sign) {
    const bool has_come = comes(sign);
    if (has_come) rest_.remove_prefix(1);
    return has_come;
  }

  std::string take_word(std::string_view wanted) {
    skip_blanks();
    std::string word(rest_.begin(), std::ranges::find_if_not(rest_, is_of_word));
    if (word.empty()) refuse_as_not(wanted);
    rest_.remove_prefix(word.size());
    return word;
  }

  void read_field(int depth, std::vector<ProtoField>& fields) {
    const ProtoField named{.name = take_word("a field's name"), .line = line_};
    if (named.name.size() > kMaxNameBytes) refuse("a field's name is too long");
    take(':');
    if (!take('[')) {
      read_value(depth, fields.emplace_back(named));
    } else {
      for (; !take(']'); take(',')) read_value(depth, fields.emplace_back(named));
    }
    if (!take(',')) take(';');
  }

  void read_value(int depth, ProtoField& field) {
    if (take('{')) return read_message(depth + 1, '}', field);
    if (take('<')) return read_message(depth + 1, '>', field);
    while (comes('"') || comes('\'')) {
      field.type = ProtoField::Type::text;
      append_text(field.value);
    }
    if (field.type == ProtoField::Type::word) field.value = take_word("a value for " + field.name);
  }

  void read_message(int depth, char closing, ProtoField& field) {
    if (depth > kMaxDepth) refuse(fmt::format("messages are nested more than {} deep", kMaxDepth));
    field.type = ProtoField::Type::message;
    while (!take(closing)) {
      if (rest_.empty()) {
        refuse_line(origin_, field.line,
                    fmt::format("this {} has no closing {}", field.name, closing));
      }
      read_field(depth, field.fields);
    }
  }

  char take_of_text() {
    if (rest_.empty() || rest_.front() == '\n' || rest_.front() == '\r') {
      refuse("a text has no closing quote");
    }
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    return letter;
  }

  void append_text(std::string& text) {
    const char quote = take_of_text();
    for (char letter = take_of_text(); letter != quote; letter = take_of_text()) {
      if (letter == '\\') {
        append_escaped(text);
      } else {
        text += letter;
      }
    }
  }

  void append_escaped(std::string& text) {
    if (!rest_.empty() && rest_.front() >= '0' && rest_.front() <= '7') {
      text += static_cast<char>(take_digits(8, 1, 3));
      return;
    }
    constexpr std::string_view kLetters = "abfnrtv?\\'\"";
    constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v?\\'\"";
    const char letter = take_of_text();
    if (const std::size_t known = kLetters.find(letter); known != std::string_view::npos) {
      text += kMeanings[known];
    } else if (letter == 'x') {
      text += static_cast<char>(take_digits(16, 1, 2));
    } else if (letter == 'u') {
      append_utf8(take_digits(16, 4, 4), text);
    } else if (letter == 'U') {
      append_utf8(take_digits(16, 8, 8), text);
    } else {
      refuse(R"(a text has an unknown escape; a backslash is written \\)");
    }
  }

  std::uint32_t take_digits(int base, std::size_t fewest, std::size_t most) {
    const std::string_view digits = rest_.substr(0, most);
    std::uint32_t number = 0;
    const auto count = static_cast<std::size_t>(
        std::from_chars(digits.begin(), digits.end(), number, base).ptr - digits.begin());
    if (count < fewest) refuse("an escape in a text has too few digits");
    rest_.remove_prefix(count);
    return number;
  }

  std::string_view rest_;
  std::string_view origin_;
  std::size_t line_ = 1;
};

}  // namespace

std::vector<ProtoField> parse_proto_text(std::string_view text, std::string_view origin) {
  return Parser(text, origin).read_all();
}

void refuse_line(std::string_view origin, std::size_t line, std::string_view complaint) {
  throw InputError(printable(fmt::format("{}, line {}: {}", origin, line, complaint)));
}

}  // namespace holdfast
