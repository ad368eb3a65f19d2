#include "data/formats/text_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "core/base/error.h"

namespace holdfast {
namespace {

/// In any encoding, with the shifts that may precede it.
constexpr std::size_t kLongestCharacter = 16;

/// Whether each byte below 128 stands for itself, whatever came before it.
bool extends_ascii(const std::string& encoding) {
  if (encoding == kUtf8) return true;
  std::string ascii;
  for (int letter = 0; letter < 0x80; ++letter) ascii += static_cast<char>(letter);
  // An encoding that shifts by escapes finds this one cut.
  ascii += '\x1B';
  std::string_view rest = ascii;
  std::string text;
  return Decoder(encoding).decode(rest, true, text) && text == ascii;
}

/// Reads until it meets a byte that is not UTF-8, or more characters than chance could make.
bool holds_only_utf8(const DataFile& file, Compression compression) {
  constexpr std::ptrdiff_t kEnoughBytes = 4096;
  ByteStream stream(file, {.compression = compression, .read_bytes = 64 << 10});
  for (std::ptrdiff_t beyond_ascii = 0; beyond_ascii < kEnoughBytes;) {
    const std::string_view bytes = stream.peek(kLongestCharacter);
    const std::string_view valid = bytes.substr(0, valid_utf8_length(bytes));
    if (valid.empty()) return bytes.empty();
    beyond_ascii +=
        std::ranges::count_if(valid, [](unsigned char letter) { return letter > 0x7F; });
    stream.skip(valid.size());
  }
  return true;
}

std::string flaw_at(const TextFile& text, std::string_view rest) {
  return undecodable(text.encoding, rest) + ". Name the file's encoding in data.encoding" +
         (text.encoding == kUtf8 ? R"(, such as "windows-1252")" : "");
}

bool has_line_end(std::string_view text) {
  return text.find_first_of("\r\n") != std::string_view::npos;
}

}  // namespace

bool is_text(const FileHead& head) {
  const std::string text = text_of(head);
  const auto controls = std::ranges::count_if(text, [](unsigned char letter) {
    return letter < ' ' && (letter < '\t' || letter > '\r') && letter != '\x1B';
  });
  // Exports leave the odd NUL. One in ten random bytes is such a character.
  return controls <= std::ssize(text) / 32;
}

std::string text_of(const FileHead& head) {
  const std::string encoding = encoding_of(head.bytes, head.encoding);
  std::string text;
  if (extends_ascii(encoding)) {
    text = head.bytes;
  } else {
    // What is not valid ends it here, and is refused when it is read.
    std::string_view rest = head.bytes;
    (void)Decoder(encoding).decode(rest, true, text);
  }
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

TextFile::TextFile(const DataFile& source, const FileHead& head)
    : file(source),
      compression(head.compression),
      encoding(encoding_of(head.bytes, head.encoding)),
      is_recoded(!extends_ascii(encoding)) {
  // Most pairs of bytes are valid UTF-16, but hardly any are line ends.
  const bool is_declared = is_recoded && encoding_of(head.bytes, {}) == kUtf8;
  if (is_declared && has_line_end(head.bytes) && !has_line_end(text_of(head))) {
    file.refuse(fmt::format("has no lines if it is read as {}: name its encoding in data.encoding",
                            encoding));
  }
}

std::string TextFile::why_unsplittable() const {
  if (compression != Compression::none) return "it is compressed";
  return is_recoded ? "it is in " + encoding : "";
}

std::string TextFile::packing() const {
  std::vector<std::string_view> layers;
  if (encoding != kUtf8) layers.emplace_back(encoding);
  if (compression != Compression::none) layers.push_back(name_of(compression));
  return layers.empty() ? "" : fmt::format(" ({})", fmt::join(layers, ", "));
}

void TextFile::refuse_if_utf8() const {
  const std::scoped_lock lock(mutex_);
  if (!is_utf8_) is_utf8_ = holds_only_utf8(file, compression);
  if (!*is_utf8_) return;
  file.refuse(fmt::format(R"(is UTF-8, but data.encoding is "{}". Set it to "utf-8", or save this )"
                          R"(file with a byte order mark, as Excel's "CSV UTF-8" does)",
                          encoding));
}

TextStream::TextStream(const TextFile& text, std::uint64_t begin, std::size_t read_bytes)
    : text_(text),
      bytes_(text.file, {.compression = text.compression,
                         .begin = text.is_plain() ? begin : 0,
                         .read_bytes = read_bytes}),
      position_(bytes_.position()) {
  if (text.is_recoded) decoder_.emplace(text.encoding);
  if (position_ < begin) {
    const std::size_t rest = begin - position_;
    skip(std::min(peek(rest).size(), rest));
  }
}

void TextStream::skip(std::size_t count) {
  position_ += count;
  if (decoder_) {
    recoded_skipped_ += count;
  } else {
    bytes_.skip(count);
  }
}

std::string_view TextStream::peek_recoded(std::size_t count) {
  while (recoded_.size() - recoded_skipped_ < count) {
    if (!flaw_.empty()) {
      throw InputError(fmt::format("{}, line {}: {}", text_.file.label(), line_, flaw_));
    }
    recoded_.erase(0, std::exchange(recoded_skipped_, 0));
    const std::size_t held = recoded_.size();
    const std::string_view bytes = bytes_.peek(kLongestCharacter);
    const bool is_last = bytes.size() < kLongestCharacter;
    std::string_view rest = bytes;
    if (!decoder_->decode(rest, is_last, recoded_)) flaw_ = flaw_at(text_, rest);
    line_ += std::ranges::count(std::string_view(recoded_).substr(held), '\n');
    bytes_.skip(bytes.size() - rest.size());
    if (is_last && flaw_.empty()) break;
  }
  return std::string_view(recoded_).substr(recoded_skipped_);
}

RowDecoder::RowDecoder(const TextFile& text) : text_(text) {
  if (text.encoding != kUtf8 && !text.is_recoded) decoder_.emplace(text.encoding);
}

std::string_view RowDecoder::decode_beyond_ascii(std::string_view row) {
  std::string_view rest = row.substr(valid_utf8_length(row));
  if (decoder_) {
    if (rest.empty()) text_.refuse_if_utf8();
    rest = row;
    decoded_.clear();
    if (decoder_->decode(rest, true, decoded_)) return decoded_;
  } else if (rest.empty()) {
    return row;
  }
  flaw_ = flaw_at(text_, rest);
  return row;
}

}  // namespace holdfast
