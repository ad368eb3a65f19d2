#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/file_descriptor.h"
#include "data/dataset.h"

namespace holdfast {

/// An open data file, whose errors name it and its key. It is read, never mapped, so that a file
/// that shrinks or a mount that fails gives an error and not a signal.
class DataFile {
 public:
  /// Throws InputError if `path` is not a regular file that can be read.
  DataFile(std::string key, std::string path);

  /// "data.train.image: /data/images.gz".
  std::string label() const;
  /// As it was when the file was opened.
  std::uint64_t size() const { return size_; }

  /// Fills all of `bytes` or throws Error.
  void read(std::uint64_t offset, std::span<std::byte> bytes) const;
  /// Digests a file of up to 64 MiB whole, and 16 MiB of a larger one, spread from end to end.
  FileStamp stamp() const;

  /// Throws InputError: "KEY: PATH complaint".
  [[noreturn]] void refuse(std::string_view complaint) const;

 private:
  std::string key_;
  std::string path_;
  FileDescriptor file_;
  std::uint64_t size_ = 0;
};

}  // namespace holdfast
