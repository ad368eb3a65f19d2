#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "data/formats/encoding.h"
#include "data/formats/format.h"

namespace holdfast {

/// Whether the file seems to be text, in any encoding.
bool is_text(const FileHead& head);

/// The head's whole characters, in single bytes and without a byte order mark.
std::string text_of(const FileHead& head);

/// A text file, and how it is packed.
struct TextFile {
  TextFile(const DataFile& source, const FileHead& head, std::string_view encoding);

  /// Whether places in its text are places in the file.
  bool is_plain() const { return compression == Compression::none && !wide; }
  /// Why the file can only be read from its start; empty if it is plain.
  std::string why_unsplittable() const;
  /// For a description: " (UTF-16, gzip)", or nothing.
  std::string packing() const;

  const DataFile& file;
  Compression compression;
  std::optional<WideEncoding> wide;
};

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// A ByteStream that also turns wide text into UTF-8.
class TextStream {
 public:
  /// `begin` is a place in the text. `text` must outlive this.
  TextStream(const TextFile& text, std::uint64_t begin, std::size_t read_bytes);

  std::string_view peek(std::size_t count) {
    return text_.wide ? peek_wide(count) : bytes_.peek(count);
  }
  void skip(std::size_t count);
  std::uint64_t position() const { return position_; }

 private:
  std::string_view peek_wide(std::size_t count);

  const TextFile& text_;
  ByteStream bytes_;
  std::uint64_t position_;
  std::string recoded_;
  std::size_t recoded_skipped_ = 0;
};

}  // namespace holdfast
