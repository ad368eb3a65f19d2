#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/file_descriptor.h"
#include "core/storage/store.h"

namespace holdfast {

/// An open file. Every failure throws Error with its name and the reason.
class File {
 public:
  enum class Lock : std::uint8_t { taken, busy, unsupported };

  /// `flags` are those of open(2).
  static File open(const std::filesystem::path& path, int flags);
  static std::optional<File> open_if_present(const std::filesystem::path& path, int flags);
  /// `name` is what messages call the file.
  File(FileDescriptor descriptor, std::filesystem::path name);

  std::uint64_t size() const;
  /// When it was last written, in nanoseconds of Unix time.
  std::uint64_t written() const;
  /// False once the file has no name left.
  bool is_linked() const;
  /// Fills `into`, or throws.
  void read(std::uint64_t offset, std::span<std::byte> into) const;
  std::string read_text() const;
  void write(Bytes bytes) const;
  void truncate(std::uint64_t size) const;
  void sync() const;
  /// Throws the errors that a network file system keeps until a descriptor is closed.
  void check_written() const;

  /// The lock belongs to this open file, not to the process, and goes when it is closed.
  Lock try_lock() const;

 private:
  std::size_t read_some(std::uint64_t offset, std::span<std::byte> into) const;

  FileDescriptor descriptor_;
  std::filesystem::path name_;
};

/// Throws Error: "cannot `verb` `path`: " and the reason in `errno`.
[[noreturn]] void throw_file_error(std::string_view verb, const std::filesystem::path& path);

/// Makes the folders above `file`. Returns the folders whose entries change when it is added.
std::vector<std::filesystem::path> make_folders_for(const std::filesystem::path& file);

void sync_folder(const std::filesystem::path& folder);

}  // namespace holdfast
