#include "core/storage/draft.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/error.h"

namespace holdfast {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = ".holdfast-draft-";
constexpr int kAttempts = 8;

}  // namespace

Draft::Draft(fs::path target, mode_t mode) : target_(std::move(target)), file_(create(mode)) {}

Draft::~Draft() {
  if (!path_.empty()) ::unlink(path_.c_str());
}

File Draft::create(mode_t mode) {
  // Until it is locked a draft looks abandoned, and may be removed under its writer.
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    path_ = target_.parent_path() / (std::string(kPrefix) + random_hex(8));
    FileDescriptor descriptor(::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (!descriptor) throw_file_error("write", target_);
    File file(std::move(descriptor), target_);
    if (file.try_lock() != File::Lock::busy && file.is_linked()) return file;
  }
  throw Error(fmt::format("cannot write {}: its drafts keep being removed", target_.string()));
}

void Draft::replace_target() {
  file_.check_written();
  if (::rename(path_.c_str(), target_.c_str()) != 0) throw_file_error("write", target_);
  path_.clear();
}

void Draft::create_target() {
  file_.check_written();
  if (::link(path_.c_str(), target_.c_str()) == 0 || errno == EEXIST) return;
  // NFS has only link(2), and some other mounts only renameat2(2).
  if (::renameat2(AT_FDCWD, path_.c_str(), AT_FDCWD, target_.c_str(), RENAME_NOREPLACE) != 0 &&
      errno != EEXIST) {
    throw_file_error("create", target_);
  }
}

bool Draft::is_draft(const fs::path& path) { return path.filename().string().starts_with(kPrefix); }

void Draft::remove_if_abandoned(const fs::path& path) {
  FileDescriptor descriptor(::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  if (!descriptor) return;
  const File file(std::move(descriptor), path);
  if (file.try_lock() == File::Lock::taken) ::unlink(path.c_str());
}

std::string random_hex(std::size_t bytes) {
  std::vector<unsigned char> drawn(bytes);
  if (::getentropy(drawn.data(), drawn.size()) != 0) {
    throw Error(with_errno("cannot draw random bytes"));
  }
  return fmt::format("{:02x}", fmt::join(drawn, ""));
}

}  // namespace holdfast
