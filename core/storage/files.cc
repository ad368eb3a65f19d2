#include "core/storage/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>
#include <mutex>

#include <linux/magic.h>
#include <sys/vfs.h>
#include <array>
#include <csignal>
#include "core/base/error.h"
#include "core/base/file_descriptor.h"
#include "core/storage/cloud/bucket.h"

namespace holdfast {
namespace {

FileDescriptor open_to_read(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer. With it, a file under a
  // lease, as file servers hold them, is refused instead of being recalled.
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file >= 0 || errno != EWOULDBLOCK) return FileDescriptor(file);
  return FileDescriptor(TEMP_FAILURE_RETRY(::open(path.c_str(), O_RDONLY | O_CLOEXEC)));
}

double seconds_in(const timespec& time) {
  return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_nsec) / 1e9);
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

/// The files of this host and its mounts.
class LocalFiles final : public Files {
 public:
  std::optional<FileEntry> stat(std::string_view path) const override {
    const std::filesystem::path name(path);
    struct stat status{};
    if (::stat(name.c_str(), &status) != 0) {
      if (errno == ENOENT || errno == ENOTDIR) return std::nullopt;
      throw InputError(with_errno("cannot look at " + name.string()));
    }
    return FileEntry{.name = name.filename(),
                     .is_folder = S_ISDIR(status.st_mode),
                     .size = static_cast<std::uint64_t>(status.st_size),
                     .modified = seconds_in(status.st_mtim),
                     .arrived = seconds_in(status.st_ctim)};
  }

  std::vector<FileEntry> list(std::string_view folder) const override {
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

  std::unique_ptr<ReadableFile> open(std::string_view path) const override {
    return std::make_unique<LocalFile>(path);
  }
};

/// Objects by their gs:// or s3:// URLs. A folder is whatever keys have in common before a "/". An
/// open object stays at its version: once that is gone, reading throws InputError.
class BucketFiles final : public Files {
 public:
  std::optional<FileEntry> stat(std::string_view path) const override {
    const BucketUrl url = BucketUrl::parse(path);
    const Bucket& bucket = bucket_of(url);
    const std::string name = url.key.empty() ? url.bucket : url.key.substr(url.key.rfind('/') + 1);
    if (!url.key.empty() && !path.ends_with('/')) {
      if (const auto info = bucket.stat(url.key))
        return FileEntry{.name = name, .size = info->size};
    }
    if (!bucket.has_any(prefix_of(url.key)) && !url.key.empty()) return std::nullopt;
    return FileEntry{.name = name, .is_folder = true};
  }

  std::vector<FileEntry> list(std::string_view folder) const override {
    const BucketUrl url = BucketUrl::parse(folder);
    return bucket_of(url).list(prefix_of(url.key), Bucket::Depth::one_level);
  }

  std::unique_ptr<ReadableFile> open(std::string_view path) const override {
    const BucketUrl url = BucketUrl::parse(path);
    return bucket_of(url).open(url.key);
  }

 private:
  const Bucket& bucket_of(const BucketUrl& url) const {
    const std::scoped_lock lock(mutex_);
    std::unique_ptr<Bucket>& bucket = buckets_[url.root()];
    if (!bucket) bucket = open_bucket(url, environment_, HttpLimits::of(environment_));
    return *bucket;
  }

  CloudEnvironment environment_ = CloudEnvironment::of_this_process();
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::unique_ptr<Bucket>> buckets_;
};

class AnyFiles final : public Files {
 public:
  std::optional<FileEntry> stat(std::string_view path) const override {
    return home_of(path).stat(path);
  }
  std::vector<FileEntry> list(std::string_view folder) const override {
    return home_of(folder).list(folder);
  }
  std::unique_ptr<ReadableFile> open(std::string_view path) const override {
    return home_of(path).open(path);
  }

 private:
  const Files& home_of(std::string_view path) const {
    if (is_url(path)) return buckets_;
    return local_;
  }

  LocalFiles local_;
  BucketFiles buckets_;
};

}  // namespace

std::unique_ptr<Files> make_files() { return std::make_unique<AnyFiles>(); }

// The kernel refuses a read lease on a file that has a writer.
bool is_open_for_writing(const std::string& path) {
  // Network file systems refuse it for other reasons too.
  constexpr auto kLocal =
      std::to_array<std::int64_t>({EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                   F2FS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC});
  if (is_url(path)) return false;
  const FileDescriptor file = open_to_read(path);
  struct statfs system{};
  if (!file || ::fstatfs(file.get(), &system) != 0 ||
      std::ranges::count(kLocal, system.f_type) == 0)
    return false;
  // A writer that comes meanwhile would otherwise end this process with SIGIO.
  if (::fcntl(file.get(), F_SETSIG, SIGURG) != 0) return false;
  return ::fcntl(file.get(), F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
}

}  // namespace holdfast
