#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/formats/byte_stream.h"
#include "data/formats/decompressor.h"
#include "data/formats/zip.h"

namespace holdfast {

/// Decompresses a part of a file for a ByteStream, one member or frame after another.
class Inflater {
 public:
  /// The part must lie within `file`, which must outlive this. Throws as `data_member` does.
  Inflater(const DataFile& file, const StreamOptions& part);

  /// Returns how many bytes it filled: none only at the end, when every checksum has been verified.
  /// What precedes a fault is given first; the call after that throws InputError.
  std::size_t read(std::span<std::byte> bytes);

 private:
  std::size_t inflate(std::span<std::byte> bytes);
  std::string fault_of(Decompressor::Status status) const;
  void refill();
  bool start_next_member();

  const DataFile& file_;
  StreamOptions part_;
  /// What is read of a ZIP file, whose checksum lies in the directory.
  std::optional<ZipMember> member_;
  std::uint32_t crc_ = 0;
  std::unique_ptr<Decompressor> decompressor_;
  bool is_after_member_ = false;
  std::vector<std::byte> buffer_;
  /// The unused part of `buffer_`.
  std::span<std::byte> input_;
  /// Where in the file that ends.
  std::uint64_t offset_ = 0;
  std::uint64_t inflated_ = 0;
  std::string fault_;
};

}  // namespace holdfast
