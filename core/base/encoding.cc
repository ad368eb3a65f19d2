#include "core/base/encoding.h"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"

namespace holdfast {
namespace {

using namespace std::string_view_literals;
using NamePair = std::pair<std::string_view, std::string_view>;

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
  const bool is_surrogate = character >= 0xD800 && character < 0xE000;
  return character >= kSmallest[length] && character <= 0x10FFFF && !is_surrogate ? length : 0;
}

/// Files that are said to be Latin-1 or Shift-JIS come from Windows, whose code pages add to them.
/// iconv's own Shift-JIS would also turn each backslash into a yen sign.
std::string iconv_name(std::string_view name) {
  static constexpr auto kMeanings = std::to_array<NamePair>({{"utf8", kUtf8},
                                                             {"utf8sig", kUtf8},
                                                             {"latin1", "WINDOWS-1252"},
                                                             {"shiftjis", "CP932"},
                                                             {"sjis", "CP932"}});
  std::string letters;
  for (const char letter : name) {
    if (letter == '-' || letter == '_') continue;
    letters += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  const auto* const meaning = std::ranges::find(kMeanings, letters, &NamePair::first);
  return std::string(meaning == kMeanings.end() ? name : meaning->second);
}

/// Null if there is no such encoding.
iconv_t open_converter(std::string_view name) {
  // iconv takes what follows a slash for options, and a name without letters for the locale's.
  constexpr std::string_view kAllowed =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_.:";
  if (name.empty() || name.find_first_not_of(kAllowed) != std::string_view::npos) return nullptr;
  iconv_t converter = ::iconv_open("UTF-8", iconv_name(name).c_str());
  return reinterpret_cast<std::intptr_t>(converter) == -1 ? nullptr : converter;
}

std::size_t last_line_of(std::string_view text) {
  return 1 + std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'));
}

}  // namespace

bool is_ascii(std::string_view text) {
  std::uint64_t bits = 0;
  std::size_t at = 0;
  for (std::uint64_t word = 0; at + sizeof word <= text.size(); at += sizeof word) {
    std::memcpy(&word, &text[at], sizeof word);
    bits |= word;
  }
  for (const char letter : text.substr(at)) bits |= static_cast<unsigned char>(letter);
  return (bits & 0x8080808080808080) == 0;
}

std::size_t valid_utf8_length(std::string_view text) {
  if (is_ascii(text)) return text.size();
  std::size_t at = 0;
  while (at < text.size()) {
    const std::size_t length = utf8_length(text.substr(at));
    if (length == 0) break;
    at += length;
  }
  return at;
}

bool is_encoding(std::string_view name) {
  return std::unique_ptr<void, int (*)(void*)>(open_converter(name), ::iconv_close) != nullptr;
}

std::string encoding_of(std::string_view start, std::string_view declared) {
  static constexpr auto kMarks = std::to_array<NamePair>({{kByteOrderMark, kUtf8},
                                                          {"\xFF\xFE\0\0"sv, "UTF-32LE"},
                                                          {"\0\0\xFE\xFF"sv, "UTF-32BE"},
                                                          {"\xFF\xFE", "UTF-16LE"},
                                                          {"\xFE\xFF", "UTF-16BE"}});
  for (const auto& [mark, name] : kMarks) {
    if (start.starts_with(mark)) return std::string(name);
  }
  return std::string(declared.empty() || iconv_name(declared) == kUtf8 ? kUtf8 : declared);
}

std::string undecodable(std::string_view encoding, std::string_view rest) {
  std::string complaint = fmt::format("it is not valid {}", encoding);
  if (rest.empty()) return complaint;
  return fmt::format("{}, at the byte 0x{:02X}", complaint, static_cast<unsigned char>(rest[0]));
}

Decoder::Decoder(std::string_view encoding) : converter_(open_converter(encoding), ::iconv_close) {
  if (!converter_) throw InputError(printable(encoding) + " is no encoding that iconv knows");
}

bool Decoder::decode(std::string_view& bytes, bool is_last, std::string& text) {
  const std::size_t begin = text.size();
  // Without input, iconv gives what it has held back and returns to its first state.
  const auto convert = [&](char** in, std::size_t* in_left) {
    int fault = E2BIG;
    while (fault == E2BIG) {
      constexpr std::size_t kSpareBytes = 32;
      std::size_t room = (in == nullptr ? 0 : 2 * *in_left) + kSpareBytes;
      text.resize(text.size() + room);
      char* out = text.data() + text.size() - room;
      fault = ::iconv(converter_.get(), in, in_left, &out, &room) == SIZE_MAX ? errno : 0;
      text.resize(text.size() - room);
    }
    return fault;
  };
  char* in = const_cast<char*>(bytes.data());
  std::size_t in_left = bytes.size();
  const int fault = bytes.empty() ? 0 : convert(&in, &in_left);
  bytes.remove_prefix(bytes.size() - in_left);
  if (is_last) convert(nullptr, nullptr);

  // iconv lets numbers beyond Unicode's last pass for characters.
  const std::size_t valid = begin + valid_utf8_length(std::string_view(text).substr(begin));
  if (valid == text.size()) return fault == 0 || (fault == EINVAL && !is_last);
  text.resize(valid);
  bytes = {};
  return false;
}

std::string decode_text(std::string_view bytes, std::string_view declared, std::string_view subject,
                        std::string_view remedy) {
  const std::string encoding = encoding_of(bytes, declared);
  std::string text;
  if (encoding == kUtf8 && is_valid_utf8(bytes)) {
    text = bytes;
  } else if (!Decoder(encoding).decode(bytes, true, text)) {
    throw InputError(printable(fmt::format("{}, line {}: {}. {}", subject, last_line_of(text),
                                           undecodable(encoding, bytes), remedy)));
  }
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

}  // namespace holdfast
