#pragma once

#include <cstdint>
#include <optional>
#include <streambuf>
#include <vector>

#include "data/data_file.h"
#include "data/formats/byte_stream.h"

namespace holdfast {

/// A data file's content for a std::istream. `file` must outlive it. It throws as ByteStream does,
/// and throws InputError at a seek in a compressed file.
class ContentBuffer final : public std::streambuf {
 public:
  ContentBuffer(const DataFile& file, Compression compression);

  std::uint64_t position() const { return end_ - (egptr() - gptr()); }

 private:
  int_type underflow() override;
  pos_type seekoff(off_type offset, std::ios::seekdir from, std::ios::openmode mode) override;
  pos_type seekpos(pos_type position, std::ios::openmode mode) override;

  const DataFile& file_;
  std::optional<ByteStream> inflated_;
  std::vector<char> bytes_;
  /// Where those end in the content.
  std::uint64_t end_ = 0;
};

}  // namespace holdfast
