#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/formats/byte_stream.h"

struct inflate_state;  // NOLINT(readability-identifier-naming): ISA-L's

namespace holdfast {

/// Inflates a part of a file for a ByteStream, one gzip member after another.
class Inflater {
 public:
  /// The part must lie within `file`, which must outlive this.
  Inflater(const DataFile& file, const StreamOptions& part);
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  Inflater(Inflater&&) = delete;
  Inflater& operator=(Inflater&&) = delete;
  ~Inflater();

  /// Returns how many bytes it filled: none only at the end, when every checksum has been verified.
  /// What precedes a fault is given first; the call after that throws InputError.
  std::size_t read(std::span<std::byte> bytes);

 private:
  std::size_t inflate(std::span<std::byte> bytes);
  void refill();
  bool start_next_member();

  const DataFile& file_;
  StreamOptions part_;
  std::unique_ptr<inflate_state> state_;
  std::vector<std::byte> input_;
  /// Where in the file the buffered input ends.
  std::uint64_t offset_;
  std::uint64_t inflated_ = 0;
  std::string fault_;
};

}  // namespace holdfast
