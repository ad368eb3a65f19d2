#include "data/formats/json_tree.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <nlohmann/json.hpp>
#include <optional>

#include "core/base/error.h"
#include "core/base/text.h"

namespace holdfast {
namespace {

/// Nothing if the text needs no change.
std::optional<std::string> with_standard_numbers(std::string_view text) {
  constexpr std::string_view kNan = "NaN";
  constexpr std::string_view kInfinity = "Infinity";
  if (text.find(kNan) == std::string_view::npos && text.find(kInfinity) == std::string_view::npos) {
    return std::nullopt;
  }
  std::string standard;
  for (bool is_quoted = false; !text.empty();) {
    std::size_t taken = is_quoted && text.starts_with('\\') ? 2 : 1;
    if (!is_quoted && text.starts_with(kNan)) {
      standard += "null";
      taken = kNan.size();
    } else if (!is_quoted && text.starts_with(kInfinity)) {
      standard += "1e39 ";
      taken = kInfinity.size();
    } else {
      standard += text.substr(0, taken);
      is_quoted ^= text.front() == '"';
    }
    text.remove_prefix(std::min(taken, text.size()));
  }
  return standard;
}

/// How much of `text` is a JSON number that is spelt as the parser would give it, and is surely not
/// too large for it; otherwise 0.
std::size_t plain_number_length(std::string_view text) {
  constexpr std::size_t kLongest = 32;
  std::size_t at = 0;
  const auto takes = [&](char letter) {
    const bool is_next = at < text.size() && text[at] == letter;
    at += is_next ? 1 : 0;
    return is_next;
  };
  const auto take_digits = [&] {
    const std::size_t first = at;
    while (at < text.size() && text[at] >= '0' && text[at] <= '9') ++at;
    return at - first;
  };
  const std::size_t sign = takes('-') ? 1 : 0;
  const std::size_t whole = take_digits();
  if (whole == 0 || (whole > 1 && text[sign] == '0')) return 0;
  if (takes('.') ? take_digits() == 0 : sign == 1 && text[1] == '0') return 0;
  if (takes('e')) {
    if (!takes('-')) takes('+');
    if (const std::size_t digits = take_digits(); digits == 0 || digits > 2) return 0;
  }
  return at <= kLongest ? at : 0;
}

/// Gives the parser the letters of a text that the builder may shorten meanwhile.
struct RestIterator {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = char;

  char operator*() const { return rest->front(); }
  RestIterator& operator++() {
    rest->remove_prefix(1);
    return *this;
  }
  /// The other is the end.
  bool operator==(const RestIterator& /*other*/) const { return rest->empty(); }

  std::string_view* rest;
};

/// Takes the events of nlohmann's parser, which does not recurse.
class JsonBuilder {
 public:
  using Kind = JsonValue::Kind;

  JsonBuilder(std::string_view name, std::vector<JsonValue>& values, std::string& spellings)
      : name_(name), values_(values), spellings_(spellings) {}

  void parse(std::string_view text) {
    rest_ = text;
    nlohmann::json::sax_parse(RestIterator{&rest_}, RestIterator{&rest_}, this);
  }

  bool null() { return add(Kind::null, ""); }
  bool boolean(bool value) { return add(Kind::boolean, value ? "true" : "false"); }
  bool number_integer(std::int64_t number) { return add_integer(number); }
  bool number_unsigned(std::uint64_t number) { return add_integer(number); }
  bool number_float(double /*number*/, const std::string& text) { return add(Kind::number, text); }
  bool string(const std::string& text) { return add(Kind::text, text); }
  bool key(const std::string& text) { return add(Kind::text, text); }
  static bool binary(const nlohmann::json::binary_t& /*bytes*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(Kind::object); }
  bool start_array(std::size_t /*size*/) { return open(Kind::list) && take_leading_numbers(); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool parse_error(std::size_t byte, const std::string& /*token*/, const std::exception& error) {
    // "[json.exception.parse_error.101] parse error at line 1, column 2: WHY; last read: 'ANY'"
    std::string_view why = error.what();
    why = why.substr(0, why.find("; last read"));
    const std::size_t colon = why.find(": ");
    why.remove_prefix((colon == std::string_view::npos ? why.find("] ") : colon) + 2);
    throw InputError(
        fmt::format("{} is not JSON: at byte {}, {}", name_, with_commas(byte + taken_), why));
  }

 private:
  bool add(Kind kind, std::string_view spelling) {
    expect(spellings_.size() + spelling.size() <= spellings_.capacity(), "spellings never move");
    values_.push_back({.start = spellings_.data() + spellings_.size(),
                       .size = static_cast<std::uint32_t>(spelling.size()),
                       .kind = kind});
    spellings_ += spelling;
    return true;
  }

  template <class Integer>
  bool add_integer(Integer number) {
    const fmt::format_int digits(number);
    return add(Kind::number, {digits.data(), digits.size()});
  }

  bool open(Kind kind) {
    if (open_.size() == JsonTree::kMostDepth) {
      throw InputError(
          fmt::format("{} is nested more than {} levels deep", name_, JsonTree::kMostDepth));
    }
    open_.push_back(values_.size());
    return add(kind, "");
  }

  /// Tensors are most of a request, and the parser takes several times as long over a number. So
  /// this takes each "number, " after a bracket, where the parser has not looked ahead. All else is
  /// left to the parser, with every error.
  bool take_leading_numbers() {
    const char* const copy = spellings_.data() + spellings_.size();
    const std::string_view text = rest_;
    const auto after_space = [&](std::size_t at) {
      while (at < text.size() &&
             (text[at] == ' ' || text[at] == '\n' || text[at] == '\r' || text[at] == '\t')) {
        ++at;
      }
      return at;
    };
    std::size_t end = 0;
    for (std::size_t at = after_space(0);;) {
      const std::size_t length = plain_number_length(text.substr(at));
      if (length == 0 || at + length == text.size() || text[at + length] != ',') break;
      const std::size_t next = after_space(at + length + 1);
      if (next == text.size() || text[next] == ']') break;
      values_.push_back(
          {.start = copy + at, .size = static_cast<std::uint32_t>(length), .kind = Kind::number});
      end = at = next;
    }
    expect(spellings_.size() + end <= spellings_.capacity(), "spellings never move");
    spellings_ += text.substr(0, end);
    rest_.remove_prefix(end);
    taken_ += end;
    return true;
  }

  bool close() {
    values_[open_.back()].size = static_cast<std::uint32_t>(values_.size() - open_.back() - 1);
    open_.pop_back();
    return true;
  }

  std::string_view name_;
  std::vector<JsonValue>& values_;
  std::string& spellings_;
  std::vector<std::size_t> open_;
  std::string_view rest_;
  /// The bytes that the parser has not seen.
  std::size_t taken_ = 0;
};

}  // namespace

const JsonValue* JsonValue::find(std::string_view name) const {
  const JsonValue* found = nullptr;
  if (kind != Kind::object) return found;
  for_each_member([&](std::string_view member, const JsonValue& value) {
    if (member == name) found = &value;
  });
  return found;
}

bool JsonValue::is_blank() const {
  if (kind != Kind::object) return kind == Kind::null;
  for (const JsonValue* name = this + 1; name != after(); name = name[1].after()) {
    const bool is_empty_text = name[1].kind == Kind::text && name[1].size == 0;
    if (!is_empty_text && !name[1].is_blank()) return false;
  }
  return true;
}

std::size_t JsonValue::length() const {
  std::size_t count = 0;
  for (Iterator item = begin(); item != end(); ++item) ++count;
  return count;
}

Shape JsonValue::nesting() const {
  Shape shape;
  for (const JsonValue* list = this; list->kind == Kind::list; ++list) {
    shape.push_back(static_cast<std::int64_t>(list->length()));
    if (list->size == 0) break;
  }
  return shape;
}

bool JsonValue::has_shape(const Shape& shape, std::size_t axis) const {
  if (axis == shape.size()) return kind != Kind::list;
  std::int64_t count = 0;
  for (const JsonValue& item : *this) {
    // The last axis has nearly all the items, and needs no call for each.
    if (axis + 1 == shape.size() ? item.kind == Kind::list : !item.has_shape(shape, axis + 1))
      return false;
    ++count;
  }
  return kind == Kind::list && count == shape[axis];
}

void JsonValue::flatten(std::vector<const JsonValue*>& leaves) const {
  for (const JsonValue* at = this; at != after();
       at = at->kind == Kind::list ? at + 1 : at->after()) {
    if (at->kind != Kind::list) leaves.push_back(at);
  }
}

const JsonValue& JsonTree::parse(std::string_view text, std::string_view name) {
  // The parser would take a zero byte for the end.
  if (const std::size_t zero = text.find('\0'); zero != std::string_view::npos) {
    throw InputError(fmt::format("{} is not JSON: byte {} is zero", name, with_commas(zero + 1)));
  }
  const std::optional<std::string> standard = with_standard_numbers(text);
  if (standard) text = *standard;
  values_.clear();
  spellings_.clear();
  spellings_.reserve(text.size());
  JsonBuilder(name, values_, spellings_).parse(text);
  return values_.front();
}

}  // namespace holdfast
