#include "storage/bucket_files.h"

#include <fmt/core.h>

#include "base/error.h"

namespace holdfast {
namespace {

class OpenObject final : public ReadableFile {
 public:
  OpenObject(const Bucket& bucket, std::string key, ObjectInfo info)
      : bucket_(bucket), key_(std::move(key)), info_(std::move(info)) {}

  std::uint64_t size() const override { return info_.size; }

  void read(std::uint64_t offset, std::span<std::byte> bytes) const override {
    if (bucket_.read(key_, info_.version, offset, bytes)) return;
    throw InputError(bucket_.locate(key_) + " was replaced or removed while it was being read");
  }

 private:
  const Bucket& bucket_;
  std::string key_;
  ObjectInfo info_;
};

}  // namespace

const Bucket& BucketFiles::bucket_of(const BucketUrl& url) const {
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Bucket>& bucket = buckets_[url.root()];
  if (!bucket) bucket = open_bucket(url, surroundings_, HttpLimits::of(surroundings_));
  return *bucket;
}

std::optional<FileEntry> BucketFiles::stat(std::string_view path) const {
  const BucketUrl url = BucketUrl::parse(path);
  const Bucket& bucket = bucket_of(url);
  const std::string name = url.key.empty() ? url.bucket : url.key.substr(url.key.rfind('/') + 1);
  if (!url.key.empty() && !path.ends_with('/')) {
    if (const auto info = bucket.stat(url.key)) return FileEntry{.name = name, .size = info->size};
  }
  if (!bucket.has_any(prefix_of(url.key)) && !url.key.empty()) return std::nullopt;
  return FileEntry{.name = name, .is_folder = true};
}

std::vector<FileEntry> BucketFiles::list(std::string_view folder) const {
  const BucketUrl url = BucketUrl::parse(folder);
  return bucket_of(url).list(prefix_of(url.key), Bucket::Depth::one_level);
}

std::unique_ptr<ReadableFile> BucketFiles::open(std::string_view path) const {
  const BucketUrl url = BucketUrl::parse(path);
  const Bucket& bucket = bucket_of(url);
  std::optional<ObjectInfo> info = url.key.empty() ? std::nullopt : bucket.stat(url.key);
  if (!info) throw InputError(fmt::format("cannot open {}: there is no such object", path));
  return std::make_unique<OpenObject>(bucket, url.key, std::move(*info));
}

}  // namespace holdfast
