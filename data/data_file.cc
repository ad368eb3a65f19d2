#include "data/data_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <vector>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"

namespace holdfast {
namespace {

namespace fs = std::filesystem;

/// Follows `missing` as far as it exists, and then takes the entry that is spelt most like it.
fs::path nearest_existing(const fs::path& missing) {
  constexpr std::size_t kMaxEntries = 10'000;
  std::error_code error;
  fs::path absent = fs::absolute(missing, error);
  while (absent.has_relative_path() && !fs::exists(absent.parent_path(), error)) {
    absent = absent.parent_path();
  }
  const fs::path folder = absent.parent_path();
  std::vector<std::string> names;
  for (fs::directory_iterator entry(folder, error);
       entry != fs::directory_iterator() && names.size() < kMaxEntries; entry.increment(error)) {
    if (entry->exists(error)) names.push_back(entry->path().filename());
  }
  std::ranges::sort(names);
  const auto name = nearest(absent.filename().string(), names);
  return name ? folder / *name : folder;
}

}  // namespace

DataFile::DataFile(std::string key, std::string path)
    : key_(std::move(key)),
      path_(std::move(path)),
      // Without O_NONBLOCK, opening a named pipe would wait for a writer.
      file_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (!file_ && errno == ENOENT) {
    refuse("does not exist; the nearest path that does is " + nearest_existing(path_).string());
  }
  struct stat status{};
  if (!file_ || ::fstat(file_.get(), &status) != 0) refuse(with_errno("cannot be opened"));
  if (S_ISDIR(status.st_mode)) refuse("is a folder, not a file");
  if (!S_ISREG(status.st_mode)) refuse("is not a regular file, and data is read more than once");
  size_ = static_cast<std::uint64_t>(status.st_size);
}

std::string DataFile::label() const { return printable(fmt::format("{}: {}", key_, path_)); }

void DataFile::read(std::uint64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t got =
        ::pread(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) {
      const std::string reason = with_errno(" cannot be read");
      throw Error(label() + reason);
    }
    if (got == 0) {
      throw Error(fmt::format("{} has shrunk: it had {} when it was opened", label(),
                              counted(size_, "byte")));
    }
    offset += static_cast<std::uint64_t>(got);
    bytes = bytes.subspan(static_cast<std::size_t>(got));
  }
}

FileStamp DataFile::stamp() const {
  // Checkpoints store the digest, so these may never change.
  constexpr std::uint64_t kBlockBytes = 256 << 10;
  constexpr std::uint64_t kWholeBlocks = 256;
  constexpr std::uint64_t kSampledBlocks = 64;

  const std::uint64_t blocks = (size_ + kBlockBytes - 1) / kBlockBytes;
  const bool whole = blocks <= kWholeBlocks;
  std::vector<std::uint64_t> digests(whole ? blocks : kSampledBlocks);
  std::vector<std::byte> buffer(kBlockBytes);
  for (std::uint64_t i = 0; i < digests.size(); ++i) {
    const std::uint64_t offset =
        (whole ? i : i * (blocks - 1) / (kSampledBlocks - 1)) * kBlockBytes;
    const auto block = std::span(buffer).first(std::min(kBlockBytes, size_ - offset));
    read(offset, block);
    digests[i] = hash_bytes(block);
  }
  return {.key = key_,
          .path = path_,
          .bytes = size_,
          .digest = hash_bytes(std::as_bytes(std::span(digests)))};
}

void DataFile::refuse(std::string_view complaint) const {
  throw InputError(label() + " " + printable(complaint));
}

}  // namespace holdfast
