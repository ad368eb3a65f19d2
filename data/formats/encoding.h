#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace holdfast {

/// Appends U+FFFD for what is not a character.
void append_utf8(char32_t character, std::string& text);

bool is_valid_utf8(std::string_view text);

/// `text` with its accents joined to their letters (NFC), which macOS keeps apart. The result is
/// `text` itself or lies in `scratch`.
std::string_view composed(std::string_view text, std::string& scratch);

/// Reads `text` as Windows-1252, which is what "Latin-1" files hold.
void append_latin1(std::string_view text, std::string& utf8);

/// UTF-16 or UTF-32.
struct WideEncoding {
  std::size_t unit_bytes = 2;
  bool is_big_endian = false;
};

/// By the byte order mark, or else by the zeros in `head`. Nothing for text of single bytes.
std::optional<WideEncoding> detect_wide_encoding(std::string_view head);

/// Appends the whole characters of `wide`, and returns how many bytes they took.
std::size_t append_wide(WideEncoding encoding, std::string_view wide, std::string& utf8);

}  // namespace holdfast
