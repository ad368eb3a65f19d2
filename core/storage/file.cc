#include "core/storage/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "core/base/error.h"
#include "core/storage/unavailable.h"

namespace holdfast {
namespace {

namespace fs = std::filesystem;

struct stat status_of(const FileDescriptor& file, const fs::path& name) {
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) throw_file_error("examine", name);
  return status;
}

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : fs::path(".");
}

}  // namespace

void throw_file_error(std::string_view verb, const fs::path& path) {
  const int cause = errno;
  const std::string message = with_errno(fmt::format("cannot {} {}", verb, path.string()));
  if (cause == ENOENT || cause == ENOTDIR || cause == EISDIR) throw Error(message);
  throw Unavailable(message);
}

File::File(FileDescriptor descriptor, fs::path name)
    : descriptor_(std::move(descriptor)), name_(std::move(name)) {}

File File::open(const fs::path& path, int flags) {
  FileDescriptor descriptor(::open(path.c_str(), flags | O_CLOEXEC, 0666));
  if (!descriptor) throw_file_error("open", path);
  return {std::move(descriptor), path};
}

std::optional<File> File::open_if_present(const fs::path& path, int flags) {
  FileDescriptor descriptor(::open(path.c_str(), flags | O_CLOEXEC));
  if (descriptor) return File(std::move(descriptor), path);
  if (errno != ENOENT && errno != ENOTDIR) throw_file_error("open", path);
  return std::nullopt;
}

std::uint64_t File::size() const {
  return static_cast<std::uint64_t>(status_of(descriptor_, name_).st_size);
}

std::uint64_t File::written() const {
  const timespec time = status_of(descriptor_, name_).st_mtim;
  return (static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000) +
         static_cast<std::uint64_t>(time.tv_nsec);
}

bool File::is_linked() const { return status_of(descriptor_, name_).st_nlink > 0; }

std::size_t File::read_some(std::uint64_t offset, std::span<std::byte> into) const {
  std::size_t filled = 0;
  while (filled < into.size()) {
    const auto rest = into.subspan(filled);
    const ssize_t count =
        ::pread(descriptor_.get(), rest.data(), rest.size(), static_cast<off_t>(offset + filled));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw_file_error("read", name_);
    if (count > 0) filled += static_cast<std::size_t>(count);
  }
  return filled;
}

void File::read(std::uint64_t offset, std::span<std::byte> into) const {
  if (read_some(offset, into) < into.size()) {
    throw Error(fmt::format("cannot read {}: it has {} bytes, and {} are needed", name_.string(),
                            size(), offset + into.size()));
  }
}

std::string File::read_text() const {
  std::string text(size(), '\0');
  text.resize(read_some(0, std::as_writable_bytes(std::span(text))));
  return text;
}

void File::write(Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) throw_file_error("write", name_);
    if (count > 0) bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

void File::truncate(std::uint64_t size) const {
  if (::ftruncate(descriptor_.get(), static_cast<off_t>(size)) != 0) {
    throw_file_error("truncate", name_);
  }
}

void File::sync() const {
  // EINVAL: the file system has nothing to sync, as some say of folders.
  if (::fsync(descriptor_.get()) != 0 && errno != EINVAL) throw_file_error("sync", name_);
}

void File::check_written() const {
  const int copy = ::fcntl(descriptor_.get(), F_DUPFD_CLOEXEC, 0);
  if (copy < 0 || (::close(copy) != 0 && errno != EINTR)) throw_file_error("write", name_);
}

File::Lock File::try_lock() const {
  struct flock lock{};
  lock.l_type = F_WRLCK;
  lock.l_whence = SEEK_SET;
  if (::fcntl(descriptor_.get(), F_OFD_SETLK, &lock) == 0) return Lock::taken;
  return errno == EAGAIN || errno == EACCES ? Lock::busy : Lock::unsupported;
}

std::vector<fs::path> make_folders_for(const fs::path& file) {
  std::vector<fs::path> changed{folder_of(file)};
  while (::access(changed.back().c_str(), F_OK) != 0 && errno == ENOENT &&
         folder_of(changed.back()) != changed.back()) {
    changed.push_back(folder_of(changed.back()));
  }
  // The last one exists; the others are made from the top down.
  for (std::size_t index = changed.size() - 1; index-- > 0;) {
    if (::mkdir(changed[index].c_str(), 0777) != 0 && errno != EEXIST) {
      throw_file_error("make a folder for", file);
    }
  }
  return changed;
}

void sync_folder(const fs::path& folder) { File::open(folder, O_RDONLY | O_DIRECTORY).sync(); }

}  // namespace holdfast
