#include "core/storage/local_files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "core/base/error.h"
#include "core/base/file_descriptor.h"

namespace holdfast {
namespace {

FileDescriptor open_to_read(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer. With it, a file under a
  // lease, as file servers hold them, is refused instead of being recalled.
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file >= 0 || errno != EWOULDBLOCK) return FileDescriptor(file);
  return FileDescriptor(TEMP_FAILURE_RETRY(::open(path.c_str(), O_RDONLY | O_CLOEXEC)));
}

class LocalFile final : public ReadableFile {
 public:
  explicit LocalFile(std::string_view path) : path_(path), file_(open_to_read(path_)) {
    struct stat status{};
    if (!file_ || ::fstat(file_.get(), &status) != 0) {
      throw InputError(with_errno("cannot open " + path_));
    }
    if (!S_ISREG(status.st_mode)) throw InputError(path_ + " is not a regular file");
    size_ = static_cast<std::uint64_t>(status.st_size);
  }

  std::uint64_t size() const override { return size_; }

  void read(std::uint64_t offset, std::span<std::byte> bytes) const override {
    while (!bytes.empty()) {
      const ssize_t got = TEMP_FAILURE_RETRY(
          ::pread(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)));
      if (got < 0) throw Error(with_errno("cannot read " + path_));
      if (got == 0) throw Error(fmt::format("{} has shrunk to {} bytes or fewer", path_, offset));
      bytes = bytes.subspan(static_cast<std::size_t>(got));
      offset += static_cast<std::uint64_t>(got);
    }
  }

  std::uint64_t version() const override {
    struct stat status{};
    if (::fstat(file_.get(), &status) != 0) throw Error(with_errno("cannot look at " + path_));
    return (static_cast<std::uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000) +
           static_cast<std::uint64_t>(status.st_mtim.tv_nsec);
  }

 private:
  std::string path_;
  FileDescriptor file_;
  std::uint64_t size_ = 0;
};

}  // namespace

std::optional<FileEntry> LocalFiles::stat(std::string_view path) const {
  const std::filesystem::path name(path);
  struct stat status{};
  if (::stat(name.c_str(), &status) != 0) {
    if (errno == ENOENT || errno == ENOTDIR) return std::nullopt;
    throw InputError(with_errno("cannot look at " + name.string()));
  }
  return FileEntry{.name = name.filename(),
                   .is_folder = S_ISDIR(status.st_mode),
                   .size = static_cast<std::uint64_t>(status.st_size)};
}

std::vector<FileEntry> LocalFiles::list(std::string_view folder) const {
  std::vector<FileEntry> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator each(folder, error), end; !error && each != end;
       each.increment(error)) {
    // A broken link is listed, so that opening it says what is wrong.
    entries.push_back(stat(each->path().native()).value_or(FileEntry{each->path().filename()}));
  }
  if (error && error != std::errc::no_such_file_or_directory &&
      error != std::errc::not_a_directory) {
    throw InputError(fmt::format("cannot list {}: {}", folder, error.message()));
  }
  std::ranges::sort(entries, {}, &FileEntry::name);
  return entries;
}

std::unique_ptr<ReadableFile> LocalFiles::open(std::string_view path) const {
  return std::make_unique<LocalFile>(path);
}

}  // namespace holdfast
