#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace holdfast {

/// An open file or object. Any thread may read it. It is never mapped, so that a file that shrinks
/// or a mount that fails gives an error and not a signal.
class ReadableFile {
 public:
  virtual ~ReadableFile() = default;

  /// As it was when the file was opened.
  virtual std::uint64_t size() const = 0;
  /// Fills all of `bytes`, or throws Error with the file's name. In a bucket each call is a
  /// request.
  virtual void read(std::uint64_t offset, std::span<std::byte> bytes) const = 0;
  /// Changes whenever what `read` gives may have, also from one opening of a path to the next.
  virtual std::uint64_t version() const { return 0; }
};

struct FileEntry {
  /// The last part of the path.
  std::string name;
  bool is_folder = false;
  std::uint64_t size = 0;
  /// When it was last written, in seconds since 1970; 0 if that is not known.
  double modified = 0;
  /// When it was last written or got its name. Unlike `modified`, no copy brings this along.
  double arrived = 0;
};

/// Reads users' files, by absolute path or by URL. Calls block, and any thread may make them. They
/// throw InputError for what trying again cannot cure, and otherwise Error, naming the path.
class Files {
 public:
  virtual ~Files() = default;

  /// Follows links. Nothing if there is no such file or folder.
  virtual std::optional<FileEntry> stat(std::string_view path) const = 0;
  /// What lies directly in `folder`, sorted by name; nothing if there is no such folder.
  virtual std::vector<FileEntry> list(std::string_view folder) const = 0;
  /// The file must not outlive this object.
  virtual std::unique_ptr<ReadableFile> open(std::string_view path) const = 0;
};

std::unique_ptr<Files> make_files();

/// Whether any process has this file open for writing. False also where that cannot be told: on a
/// network file system, in a bucket, and for another user's file.
bool is_open_for_writing(const std::string& path);

}  // namespace holdfast
