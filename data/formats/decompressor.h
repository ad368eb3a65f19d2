#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "data/formats/byte_stream.h"

namespace holdfast {

/// A library's decompressor, for one stream (a member, a frame) at a time.
class Decompressor {
 public:
  enum class Status : std::uint8_t { more, end, corrupt, wrong_checksum, too_much_memory };

  Decompressor() = default;
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  virtual ~Decompressor() = default;

  /// Goes on until either is used up or the stream ends, and leaves the unused part of each. Both
  /// must be below 4 GiB.
  virtual Status run(std::span<std::byte>& input, std::span<std::byte>& output) = 0;
  /// Gets ready for another stream.
  virtual void restart() = 0;
};

/// `compression` is neither `none` nor `zip`.
std::unique_ptr<Decompressor> make_decompressor(Compression compression);

/// For a stream of so many bytes that are stored as they are.
std::unique_ptr<Decompressor> make_copier(std::uint64_t bytes);

/// The kind of stream whose signature `start` has, or `none`.
Compression compression_by_signature(std::string_view start);

}  // namespace holdfast
