#include "data/formats/encoding.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>

namespace holdfast {
namespace {

using namespace std::string_view_literals;

constexpr char32_t kReplacement = 0xFFFD;
constexpr char32_t kLastCharacter = 0x10FFFF;

bool is_surrogate(char32_t unit) { return unit >= 0xD800 && unit < 0xE000; }

/// The length of the character at the front; 0 if it is ill-formed.
std::size_t utf8_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const std::size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) return 0;
  char32_t character = lead & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    character = (character << 6U) | (next & 0x3FU);
  }
  constexpr std::array<char32_t, 5> kSmallest{0, 0, 0x80, 0x800, 0x10000};
  const bool is_valid =
      character >= kSmallest[length] && character <= kLastCharacter && !is_surrogate(character);
  return is_valid ? length : 0;
}

char32_t unit_at(WideEncoding encoding, std::string_view wide, std::size_t at) {
  char32_t unit = 0;
  for (std::size_t i = 0; i < encoding.unit_bytes; ++i) {
    const std::size_t index = encoding.is_big_endian ? i : encoding.unit_bytes - 1 - i;
    unit = (unit << 8U) | static_cast<unsigned char>(wide[at + index]);
  }
  return unit;
}

}  // namespace

void append_utf8(char32_t character, std::string& text) {
  if (character > kLastCharacter || is_surrogate(character)) character = kReplacement;
  if (character < 0x80) {
    text += static_cast<char>(character);
    return;
  }
  unsigned following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  text += static_cast<char>((0xFF80U >> following) | (character >> (6 * following)));
  while (following-- > 0) {
    text += static_cast<char>(0x80U | ((character >> (6 * following)) & 0x3FU));
  }
}

bool is_valid_utf8(std::string_view text) {
  std::uint64_t bits = 0;
  std::size_t at = 0;
  for (std::uint64_t word = 0; at + sizeof word <= text.size(); at += sizeof word) {
    std::memcpy(&word, &text[at], sizeof word);
    bits |= word;
  }
  for (const char letter : text.substr(at)) bits |= static_cast<unsigned char>(letter);
  if ((bits & 0x8080808080808080) == 0) return true;

  while (!text.empty()) {
    const std::size_t length = utf8_length(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

std::string_view composed(std::string_view text, std::string& scratch) {
  // Nothing below U+0300 changes.
  if (std::ranges::all_of(text, [](unsigned char letter) { return letter < 0xCC; })) return text;
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t length =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                   &result, static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  if (length < 0) return text;
  return scratch.assign(reinterpret_cast<const char*>(result), length);
}

void append_latin1(std::string_view text, std::string& utf8) {
  constexpr std::u16string_view kFrom0x80 = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  static_assert(kFrom0x80.size() == 0x20);
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    append_utf8(code >= 0x80 && code < 0xA0 ? kFrom0x80[code - 0x80] : code, utf8);
  }
}

std::optional<WideEncoding> detect_wide_encoding(std::string_view head) {
  if (head.starts_with("\xFF\xFE\0\0"sv)) return WideEncoding{4, false};
  if (head.starts_with("\0\0\xFE\xFF"sv)) return WideEncoding{4, true};
  if (head.starts_with("\xFF\xFE")) return WideEncoding{2, false};
  if (head.starts_with("\xFE\xFF")) return WideEncoding{2, true};

  // A table is mostly digits and separators, whose upper bytes are zero.
  const std::size_t units = std::min<std::size_t>(head.size() / 2, 256);
  for (const WideEncoding encoding : {WideEncoding{2, false}, WideEncoding{2, true}}) {
    std::size_t ascii = 0;
    bool has_control = false;
    for (std::size_t i = 0; i < units; ++i) {
      const char32_t unit = unit_at(encoding, head, 2 * i);
      ascii += unit < 0x80 ? 1 : 0;
      has_control = has_control || unit < '\t';
    }
    if (units > 1 && !has_control && 2 * ascii > units) return encoding;
  }
  return std::nullopt;
}

std::size_t append_wide(WideEncoding encoding, std::string_view wide, std::string& utf8) {
  std::size_t at = 0;
  for (; at + encoding.unit_bytes <= wide.size(); at += encoding.unit_bytes) {
    char32_t character = unit_at(encoding, wide, at);
    if (encoding.unit_bytes == 2 && character >= 0xD800 && character < 0xDC00) {
      if (at + 4 > wide.size()) break;
      if (const char32_t low = unit_at(encoding, wide, at + 2); low >= 0xDC00 && low < 0xE000) {
        character = 0x10000 + ((character - 0xD800) << 10U) + (low - 0xDC00);
        at += 2;
      }
    }
    append_utf8(character, utf8);
  }
  return at;
}

}  // namespace holdfast
