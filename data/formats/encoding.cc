#include "data/formats/encoding.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace holdfast {
namespace {

constexpr char32_t kReplacement = 0xFFFD;
constexpr char32_t kLastCharacter = 0x10FFFF;

bool is_surrogate(char32_t unit) { return unit >= 0xD800 && unit < 0xE000; }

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

}  // namespace holdfast
