#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string_view>

#include "data/data_file.h"

namespace holdfast {

/// `deflate` is the bare stream, as in a member of a ZIP file. `zip` is a whole ZIP file, whose
/// content is that of the one data file in it.
enum class Compression : std::uint8_t { none, gzip, zlib, deflate, zstd, bzip2, xz, zip };

/// For people: "gzip".
std::string_view name_of(Compression compression);

struct StreamOptions {
  Compression compression = Compression::none;
  /// The part of the file that holds the stream.
  std::uint64_t begin = 0;
  std::uint64_t end = std::numeric_limits<std::uint64_t>::max();
  /// The least that is read from the file at a time.
  std::size_t read_bytes = 320 << 10;
};

class Inflater;

/// Reads a part of a file from front to back, inflating it if it is compressed. It holds little
/// more than the longest `peek`. `file` must outlive it.
///
/// Calls throw Error if the file cannot be read. They throw InputError when they reach the place
/// where compressed data is truncated or corrupt, or outgrows data/limits.h.
class ByteStream {
 public:
  ByteStream(const DataFile& file, const StreamOptions& options);
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  ByteStream(ByteStream&&) = delete;
  ByteStream& operator=(ByteStream&&) = delete;
  ~ByteStream();

  /// What comes next: at least `count` bytes unless the stream ends sooner, and often more. They
  /// last until the next `peek` or `read`. The caller must bound `count`.
  std::string_view peek(std::size_t count) {
    if (end_ - begin_ < count) fill(count);
    return {buffer_.get() + begin_, end_ - begin_};
  }
  /// Passes bytes that `peek` has shown.
  void skip(std::size_t count) {
    begin_ += count;
    position_ += count;
  }
  /// Returns how many bytes it filled: fewer than asked only at the end.
  std::size_t read(std::span<std::byte> bytes);

  /// The offset of the next byte: in the file if that is plain, and otherwise in the inflated
  /// content.
  std::uint64_t position() const { return position_; }

 private:
  void fill(std::size_t count);
  /// Gives nothing only at the end.
  std::size_t produce(std::span<std::byte> bytes);

  const DataFile& file_;
  StreamOptions unread_;
  std::unique_ptr<Inflater> inflater_;
  std::unique_ptr<char[]> buffer_;  // NOLINT(*-avoid-c-arrays): a vector would clear it
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::uint64_t position_ = 0;
};

}  // namespace holdfast
