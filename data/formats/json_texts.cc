#include "data/formats/json_texts.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "data/formats/row_reader.h"
#include "data/limits.h"

namespace holdfast {
namespace {

class JsonLines final : public JsonTexts {
 public:
  JsonLines(const TextFile& text, Block block, std::size_t read_bytes)
      : rows_(text, dialect_, {}, block, read_bytes) {}

  std::optional<std::string_view> next() override {
    while (std::optional<std::string_view> row = rows_.next()) {
      if (row->starts_with(kByteOrderMark)) row->remove_prefix(kByteOrderMark.size());
      if (row->find_first_not_of(" \t") != std::string_view::npos) return row;
    }
    return std::nullopt;
  }
  const std::string& flaw() const override { return rows_.flaw(); }
  std::string place() const override { return rows_.place(); }

 private:
  Dialect dialect_{.has_quotes = false};
  RowReader rows_;
};

class JsonItems final : public JsonTexts {
 public:
  JsonItems(const TextFile& text, std::size_t read_bytes)
      : file_(text.file), stream_(text, 0, read_bytes), decoder_(text) {}

  std::optional<std::string_view> next() override {
    line_ += std::exchange(lines_within_, 0);
    if (!find_item()) return std::nullopt;
    ++number_;
    const std::string_view item = peek_item();
    lines_within_ = std::ranges::count(item, '\n');
    stream_.skip(item.size());
    return decoder_.decode(item);
  }
  const std::string& flaw() const override { return decoder_.flaw(); }
  std::string place() const override { return fmt::format("line {}, record {}", line_, number_); }

 private:
  /// Passes what lies between items. False at the end.
  bool find_item() {
    for (std::string_view text; !(text = stream_.peek(kByteOrderMark.size())).empty();) {
      const char letter = text.front();
      const bool is_mark = text.starts_with(kByteOrderMark);
      if (letter == (is_in_list_ ? ']' : '[')) {
        is_in_list_ = !is_in_list_;
      } else if (!is_mark && std::string_view(", \t\r\n").find(letter) == std::string_view::npos) {
        return true;
      }
      if (letter == '\n') ++line_;
      stream_.skip(is_mark ? kByteOrderMark.size() : 1);
    }
    if (is_in_list_) file_.refuse("is truncated: its list of records is not closed");
    return false;
  }

  std::string_view peek_item() {
    std::string_view text;
    std::size_t depth = 0;
    bool is_quoted = false;
    for (std::size_t at = 0; at <= kMaxLineBytes; ++at) {
      if (at >= text.size()) text = stream_.peek(at + 1);
      if (at >= text.size()) refuse("it is not closed: is the file truncated?");
      const char letter = text[at];
      if (letter == '"') {
        is_quoted = !is_quoted;
      } else if (is_quoted) {
        if (letter == '\n') refuse("a quote is not closed");
        if (letter == '\\') ++at;
      } else if (letter == '{' || letter == '[') {
        ++depth;
      } else if (depth == 0 && at > 0 && (letter == ',' || letter == ']')) {
        return text.substr(0, at);
      } else if (depth > 0 && (letter == '}' || letter == ']')) {
        if (--depth == 0) return text.substr(0, at + 1);
      }
    }
    refuse(fmt::format("it is longer than the limit of {} MiB", kMaxLineBytes >> 20));
  }

  [[noreturn]] void refuse(std::string_view complaint) const {
    throw InputError(fmt::format("{}, {}: {}", file_.label(), place(), complaint));
  }

  const DataFile& file_;
  TextStream stream_;
  RowDecoder decoder_;
  bool is_in_list_ = false;
  std::uint64_t number_ = 0;
  /// Where the last item begins, and how many lines end in it.
  std::uint64_t line_ = 1;
  std::uint64_t lines_within_ = 0;
};

}  // namespace

std::unique_ptr<JsonTexts> json_lines(const TextFile& text, Block block, std::size_t read_bytes) {
  return std::make_unique<JsonLines>(text, block, read_bytes);
}

std::unique_ptr<JsonTexts> json_items(const TextFile& text, std::size_t read_bytes) {
  return std::make_unique<JsonItems>(text, read_bytes);
}

}  // namespace holdfast
