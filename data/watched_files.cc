#include "data/watched_files.h"

namespace holdfast {

/// Lasts as long as one call.
class WatchedFiles::Wait {
 public:
  Wait(const WatchedFiles& files, std::string_view path) : files_(files), path_(path) {
    const std::scoped_lock lock(files_.mutex_);
    files_.waits_.push_back(this);
  }
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  Wait(Wait&&) = delete;
  Wait& operator=(Wait&&) = delete;
  ~Wait() {
    const std::scoped_lock lock(files_.mutex_);
    std::erase(files_.waits_, this);
  }

  std::string_view path() const { return path_; }

 private:
  const WatchedFiles& files_;
  std::string_view path_;
};

class WatchedFiles::File final : public ReadableFile {
 public:
  File(const WatchedFiles& files, std::string_view path)
      : files_(files), path_(path), file_(files.files_->open(path)) {}

  std::uint64_t size() const override { return file_->size(); }
  void read(std::uint64_t offset, std::span<std::byte> bytes) const override {
    const Wait wait(files_, path_);
    file_->read(offset, bytes);
  }
  std::uint64_t version() const override {
    const Wait wait(files_, path_);
    return file_->version();
  }

 private:
  const WatchedFiles& files_;
  std::string path_;
  std::unique_ptr<ReadableFile> file_;
};

std::optional<FileEntry> WatchedFiles::stat(std::string_view path) const {
  const Wait wait(*this, path);
  return files_->stat(path);
}

std::vector<FileEntry> WatchedFiles::list(std::string_view folder) const {
  const Wait wait(*this, folder);
  return files_->list(folder);
}

std::unique_ptr<ReadableFile> WatchedFiles::open(std::string_view path) const {
  const Wait wait(*this, path);
  return std::make_unique<File>(*this, path);
}

std::string WatchedFiles::oldest() const {
  const std::scoped_lock lock(mutex_);
  return std::string(waits_.empty() ? "" : waits_.front()->path());
}

}  // namespace holdfast
