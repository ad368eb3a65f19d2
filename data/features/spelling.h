#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "data/record.h"

namespace holdfast {

/// The one spelling of a value that is an id or a class, whatever wrote it. It has no outer spaces,
/// its accents are composed, `True` and `TRUE` are `true`, and `7.0` and `1e+05` are `7` and
/// `100000`. What may be a code stays as it is: `007`, `1.10`, `1e5`, and bytes that are not UTF-8.
/// Stored models depend on these rules, and docs/data.md has them in Python.
/// The result lies in `text` or in `scratch`, or is a constant. It is empty for a blank text.
std::string_view canonical_spelling(std::string_view text, std::string& scratch);
std::string canonical_spelling(std::string_view text);

/// A quick test that most ids pass. If `text` does, it is canonical and no list cell. It must not
/// be empty.
[[gnu::always_inline]] inline bool is_plain_word(std::string_view text) {
  // The top bit of a byte is set if it is not ASCII, or comes before '0' as spaces and marks do.
  std::uint64_t others = 0;
  const auto test = [&]<class Word>(Word word, std::size_t at) {
    constexpr auto kOnes = static_cast<Word>(0x0101010101010101);
    std::memcpy(&word, &text[at], sizeof word);
    others |= (static_cast<Word>(word - (kOnes * '0')) | word) & (kOnes * 0x80U);
  };
  const std::size_t size = text.size();
  if (size > 8) {
    for (std::size_t at = 0; at + 8 < size; at += 8) test(std::uint64_t{}, at);
    test(std::uint64_t{}, size - 8);
  } else if (size >= 4) {
    test(std::uint32_t{}, 0);
    test(std::uint32_t{}, size - 4);
  } else {
    test(std::uint8_t{}, 0);
    test(std::uint8_t{}, size / 2);
    test(std::uint8_t{}, size - 1);
  }
  constexpr std::uint64_t kOpeners =
      (1ULL << ('T' % 64U)) | (1ULL << ('F' % 64U)) | (1ULL << ('[' % 64U)) | (1ULL << ('{' % 64U));
  return (others | ((kOpeners >> (static_cast<unsigned char>(text.front()) % 64U)) & 1U)) == 0;
}

/// The first value of a field as it is written, or a number's shortest digits. Nothing if it is
/// missing.
std::optional<std::string> class_text(const Field& field);
/// The same in its canonical spelling, unless the job wants the exact one.
std::optional<std::string> class_name(const Field& field, bool exact_spelling);

/// Nothing unless all of `text` is a finite number.
std::optional<double> parse_real(std::string_view text);

}  // namespace holdfast
