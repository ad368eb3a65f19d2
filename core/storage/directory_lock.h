#pragma once

#include <filesystem>
#include <optional>
#include <utility>

#include "core/base/file_descriptor.h"

namespace holdfast {

/// Keeps a second job out of a directory. It is released with this object or its process, however
/// that ends, and does not pass to programs that the process starts.
class DirectoryLock {
 public:
  /// Makes `file` and its folders if need be. Nothing if the lock is held, by this process too.
  /// Throws Error if the file cannot be written or locked.
  static std::optional<DirectoryLock> acquire(const std::filesystem::path& file);

  /// Needs only read access, makes nothing, and never gets in the way of `acquire`.
  static bool is_held(const std::filesystem::path& file);

  /// Whether its file still has the name under which it was acquired. Throws Error.
  bool is_in_place() const;

 private:
  DirectoryLock(std::filesystem::path path, FileDescriptor file)
      : path_(std::move(path)), file_(std::move(file)) {}

  std::filesystem::path path_;
  FileDescriptor file_;
};

}  // namespace holdfast
