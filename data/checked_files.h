#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "data/data_file.h"

namespace holdfast {

/// What a file held when the job started.
struct KnownContent {
  std::uint64_t bytes = 0;
  std::uint64_t digest = 0;
  /// Whether the digest is of every byte.
  bool is_whole = false;
  std::function<std::uint64_t(const DataFile&)> digest_of;
};

/// By the path of each file.
using KnownContents = std::map<std::string, KnownContent, std::less<>>;

/// Files whose `open` and `read` throw InputError rather than give bytes that have changed.
///
/// A file is compared with its known content when it is first opened. If it is written to or
/// replaced after that, only a digest of every byte can show that it is still the same.
class CheckedFiles final : public Files {
 public:
  /// With no contents it checks nothing. `files` must outlive it.
  CheckedFiles(const Files& files, KnownContents contents);

  std::optional<FileEntry> stat(std::string_view path) const override { return files_.stat(path); }
  std::vector<FileEntry> list(std::string_view folder) const override {
    return files_.list(folder);
  }
  std::unique_ptr<ReadableFile> open(std::string_view path) const override;

 private:
  class File;

  /// Returns the version of the file that is known to be unchanged.
  std::uint64_t check(const DataFile& file) const;

  const Files& files_;
  KnownContents contents_;
  /// One for each of `contents_`, so that only one thread digests a file.
  mutable std::map<const KnownContent*, std::mutex> digesting_;
  mutable std::mutex mutex_;
  /// By the hash of a path: the version that last passed.
  mutable std::unordered_map<std::uint64_t, std::uint64_t> versions_;
};

}  // namespace holdfast
