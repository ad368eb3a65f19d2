#include "data/formats/text_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

namespace holdfast {

bool is_text(const FileHead& head) {
  const std::string text = text_of(head);
  const auto controls = std::ranges::count_if(text, [](unsigned char letter) {
    return letter < ' ' && (letter < '\t' || letter > '\r') && letter != '\x1B';
  });
  // Exports leave the odd NUL. One in ten random bytes is such a character.
  return controls <= std::ssize(text) / 32;
}

std::string text_of(const FileHead& head) {
  std::string text;
  if (const std::optional<WideEncoding> wide = detect_wide_encoding(head.bytes)) {
    append_wide(*wide, head.bytes, text);
  } else {
    text = head.bytes;
  }
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

TextFile::TextFile(const DataFile& source, const FileHead& head, std::string_view encoding)
    : file(source), compression(head.compression), wide(detect_wide_encoding(head.bytes)) {
  if (encoding == "utf-16" && !wide) wide.emplace();
  if (wide && !encoding.empty() && encoding != "utf-16") {
    file.refuse(
        fmt::format("is in UTF-{}, and data.encoding says otherwise", 8 * wide->unit_bytes));
  }
}

std::string TextFile::why_unsplittable() const {
  if (compression != Compression::none) return "it is compressed";
  return wide ? fmt::format("it is in UTF-{}", 8 * wide->unit_bytes) : "";
}

std::string TextFile::packing() const {
  std::vector<std::string> layers;
  if (wide) layers.push_back(fmt::format("UTF-{}", 8 * wide->unit_bytes));
  if (compression == Compression::gzip) layers.emplace_back("gzip");
  if (compression == Compression::zlib) layers.emplace_back("zlib");
  return layers.empty() ? "" : fmt::format(" ({})", fmt::join(layers, ", "));
}

TextStream::TextStream(const TextFile& text, std::uint64_t begin, std::size_t read_bytes)
    : text_(text),
      bytes_(text.file, {.compression = text.compression,
                         .begin = text.is_plain() ? begin : 0,
                         .read_bytes = read_bytes}),
      position_(bytes_.position()) {
  if (position_ < begin) {
    const std::size_t rest = begin - position_;
    skip(std::min(peek(rest).size(), rest));
  }
}

void TextStream::skip(std::size_t count) {
  position_ += count;
  if (text_.wide) {
    recoded_skipped_ += count;
  } else {
    bytes_.skip(count);
  }
}

std::string_view TextStream::peek_wide(std::size_t count) {
  constexpr std::size_t kLongestCharacter = 4;
  while (recoded_.size() - recoded_skipped_ < count) {
    const std::string_view wide = bytes_.peek(kLongestCharacter);
    if (wide.empty()) break;
    recoded_.erase(0, recoded_skipped_);
    recoded_skipped_ = 0;
    const std::size_t taken = append_wide(*text_.wide, wide, recoded_);
    if (taken == 0) text_.file.refuse("is truncated: it ends in the middle of a character");
    bytes_.skip(taken);
  }
  return std::string_view(recoded_).substr(recoded_skipped_);
}

}  // namespace holdfast
