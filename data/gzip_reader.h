#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "data/data_file.h"

struct inflate_state;  // NOLINT(readability-identifier-naming): ISA-L's

namespace holdfast {

bool is_gzipped(const DataFile& file);

/// Inflates a gzip file from front to back, one member after another. `file` must outlive it.
class GzipReader {
 public:
  explicit GzipReader(const DataFile& file);
  GzipReader(const GzipReader&) = delete;
  GzipReader& operator=(const GzipReader&) = delete;
  GzipReader(GzipReader&&) = delete;
  GzipReader& operator=(GzipReader&&) = delete;
  ~GzipReader();

  /// Returns how many bytes it filled: fewer than asked only at the end, when every checksum has
  /// been verified. Throws InputError if the file is truncated or corrupt.
  std::size_t read(std::span<std::byte> bytes);

 private:
  void refill();
  bool start_next_member();

  const DataFile& file_;
  std::unique_ptr<inflate_state> state_;
  std::vector<std::byte> input_;
  /// Where in the file the buffered input ends.
  std::uint64_t offset_ = 0;
};

}  // namespace holdfast
