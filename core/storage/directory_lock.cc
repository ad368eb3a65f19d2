#include "core/storage/directory_lock.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "core/storage/file.h"

namespace holdfast {

std::optional<DirectoryLock> DirectoryLock::acquire(const std::filesystem::path& file) {
  make_folders_for(file);
  File opened = File::open(file, O_RDWR | O_CREAT);
  const File::Lock lock = opened.try_lock();
  if (lock == File::Lock::unsupported) throw_file_error("lock", file);
  if (lock == File::Lock::busy) return std::nullopt;
  return DirectoryLock(file, std::move(opened).release());
}

bool DirectoryLock::is_in_place() const {
  struct stat named{};
  struct stat held{};
  if (::stat(path_.c_str(), &named) == 0 && ::fstat(file_.get(), &held) == 0) {
    return named.st_dev == held.st_dev && named.st_ino == held.st_ino;
  }
  if (errno == ENOENT || errno == ENOTDIR) return false;
  throw_file_error("examine", path_);
}

bool DirectoryLock::is_held(const std::filesystem::path& file) {
  const std::optional<File> opened = File::open_if_present(file, O_RDONLY);
  return opened && opened->is_locked_by_another();
}

}  // namespace holdfast
