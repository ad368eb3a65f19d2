#include "storage/directory_lock.h"

#include <fcntl.h>

#include "storage/file.h"

namespace holdfast {

std::optional<DirectoryLock> DirectoryLock::acquire(const std::filesystem::path& file) {
  make_folders_for(file);
  File opened = File::open(file, O_RDWR | O_CREAT);
  const File::Lock lock = opened.try_lock();
  if (lock == File::Lock::unsupported) throw_file_error("lock", file);
  if (lock == File::Lock::busy) return std::nullopt;
  return DirectoryLock(std::move(opened).release());
}

bool DirectoryLock::is_held(const std::filesystem::path& file) {
  const std::optional<File> opened = File::open_if_present(file, O_RDONLY);
  return opened && opened->is_locked_by_another();
}

}  // namespace holdfast
