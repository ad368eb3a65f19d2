#include "data/checked_files.h"

#include <atomic>
#include <utility>

#include "core/base/hash.h"

namespace holdfast {

class CheckedFiles::File final : public ReadableFile {
 public:
  File(const CheckedFiles& files, std::string_view path)
      : files_(files),
        file_(files.files_.open(path), "", std::string(path)),
        version_(files.check(file_)) {}

  std::uint64_t size() const override { return file_.size(); }
  std::uint64_t version() const override { return version_; }

  void read(std::uint64_t offset, std::span<std::byte> bytes) const override {
    for (std::uint64_t checked = version_;; version_ = checked = files_.check(file_)) {
      file_.read(offset, bytes);
      if (file_.version() == checked) return;
    }
  }

 private:
  const CheckedFiles& files_;
  DataFile file_;
  mutable std::atomic<std::uint64_t> version_;
};

CheckedFiles::CheckedFiles(const Files& files, KnownContents contents)
    : files_(files), contents_(std::move(contents)) {
  for (const auto& [path, content] : contents_) digesting_.try_emplace(&content);
}

std::unique_ptr<ReadableFile> CheckedFiles::open(std::string_view path) const {
  if (contents_.empty()) return files_.open(path);
  return std::make_unique<File>(*this, path);
}

std::uint64_t CheckedFiles::check(const DataFile& file) const {
  const auto entry = contents_.find(file.path());
  const KnownContent* known = entry != contents_.end() ? &entry->second : nullptr;
  std::unique_lock<std::mutex> turn;
  if (known != nullptr) turn = std::unique_lock(digesting_.at(known));

  const std::uint64_t version = file.version();
  const std::uint64_t name = hash_text(file.path());
  bool is_same = true;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto passed = versions_.find(name); passed != versions_.end()) {
      if (passed->second == version) return version;
      is_same = known != nullptr && known->is_whole;
    }
  }
  if (is_same && known != nullptr) {
    is_same = file.size() == known->bytes && known->digest_of(file) == known->digest;
  }
  if (!is_same) {
    file.refuse("has changed since the job started. Restore it, or use a new model directory");
  }
  const std::scoped_lock lock(mutex_);
  return versions_[name] = version;
}

}  // namespace holdfast
