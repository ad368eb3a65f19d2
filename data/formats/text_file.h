#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "data/formats/encoding.h"
#include "data/formats/format.h"

// Most encodings extend ASCII, so rows can be found in their bytes: the file is cut into blocks as
// it is, and a RowDecoder turns each row into UTF-8. Text in any other, such as UTF-16, is recoded
// from its start by the TextStream.

namespace holdfast {

/// Whether the file seems to be text.
bool is_text(const FileHead& head);

/// The head without a byte order mark, in bytes that extend ASCII. Enough to recognise a format by.
std::string text_of(const FileHead& head);

/// A text file, and how it is packed. Any thread may use it.
class TextFile {
 public:
  /// Throws InputError if the head belies the declared encoding. `source` must outlive this.
  TextFile(const DataFile& source, const FileHead& head);

  /// Whether places in its text are places in the file.
  bool is_plain() const { return compression == Compression::none && !is_recoded; }
  /// Why the file can only be read from its start; empty if it is plain.
  std::string why_unsplittable() const;
  /// For a description: " (UTF-16LE, gzip)", or nothing.
  std::string packing() const;

  /// For a file with UTF-8 in it that is declared to be something else, in which almost any bytes
  /// are valid. Throws InputError unless it also has bytes that are not UTF-8.
  void refuse_if_utf8() const;

  const DataFile& file;
  const Compression compression;
  const std::string encoding;
  /// Whether the encoding does not extend ASCII.
  const bool is_recoded;

 private:
  mutable std::mutex mutex_;
  mutable std::optional<bool> is_utf8_;
};

/// A ByteStream whose bytes extend ASCII. It throws InputError, naming the line, when it reaches
/// what cannot be recoded.
class TextStream {
 public:
  /// `begin` is a place in the text. `text` must outlive this.
  TextStream(const TextFile& text, std::uint64_t begin, std::size_t read_bytes);

  std::string_view peek(std::size_t count) {
    return decoder_ ? peek_recoded(count) : bytes_.peek(count);
  }
  void skip(std::size_t count);
  std::uint64_t position() const { return position_; }

 private:
  std::string_view peek_recoded(std::size_t count);

  const TextFile& text_;
  ByteStream bytes_;
  std::uint64_t position_;
  std::optional<Decoder> decoder_;
  std::string recoded_;
  std::size_t recoded_skipped_ = 0;
  /// The line in which `recoded_` ends.
  std::uint64_t line_ = 1;
  std::string flaw_;
};

/// Turns the rows of a TextStream into UTF-8. `text` must outlive it.
class RowDecoder {
 public:
  explicit RowDecoder(const TextFile& text);

  /// The result lasts until the next call, and no longer than `row`. A row that is not valid comes
  /// back as it is, with a `flaw`. Throws as TextFile::refuse_if_utf8 does.
  std::string_view decode(std::string_view row) {
    flaw_.clear();
    return is_ascii(row) ? row : decode_beyond_ascii(row);
  }
  /// What is wrong with the last row, to follow its place. Empty if nothing is.
  const std::string& flaw() const { return flaw_; }

 private:
  std::string_view decode_beyond_ascii(std::string_view row);

  const TextFile& text_;
  /// Unless the stream gives UTF-8.
  std::optional<Decoder> decoder_;
  std::string decoded_;
  std::string flaw_;
};

}  // namespace holdfast
