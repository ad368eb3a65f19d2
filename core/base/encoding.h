#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

// How bytes become text, which is UTF-8 everywhere within the program. An encoding is declared and
// never guessed, and bytes that are not valid in it are never replaced or dropped.

namespace holdfast {

inline constexpr std::string_view kUtf8 = "UTF-8";
inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool is_ascii(std::string_view text);
/// How many bytes at the front are whole, valid characters.
std::size_t valid_utf8_length(std::string_view text);
inline bool is_valid_utf8(std::string_view text) { return valid_utf8_length(text) == text.size(); }

/// Whether `name` is one of iconv's, in any letter case and without a suffix such as //IGNORE.
bool is_encoding(std::string_view name);

/// The encoding of the byte order mark that `start` has, or else the `declared` one, or else kUtf8,
/// which stands for all its spellings.
std::string encoding_of(std::string_view start, std::string_view declared);

/// "it is not valid UTF-8, at the byte 0xE9". `rest` begins with what is not valid.
std::string undecodable(std::string_view encoding, std::string_view rest);

/// Turns the bytes of one encoding into UTF-8, piece by piece. One thread at a time may use it.
class Decoder {
 public:
  /// Throws InputError unless it `is_encoding`.
  explicit Decoder(std::string_view encoding);

  /// Moves the characters of `bytes` to the end of `text`. False if it has stopped at invalid ones.
  /// A last character that is cut stays in `bytes` for the next call, unless this piece `is_last`:
  /// then it is invalid, and the next call begins a new text.
  [[nodiscard]] bool decode(std::string_view& bytes, bool is_last, std::string& text);

 private:
  std::unique_ptr<void, int (*)(void*)> converter_;
};

/// All of `bytes` in UTF-8, without a byte order mark. Throws InputError: "`subject`, line 3: it is
/// not valid.... `remedy`".
std::string decode_text(std::string_view bytes, std::string_view declared, std::string_view subject,
                        std::string_view remedy);

}  // namespace holdfast
