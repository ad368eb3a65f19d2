#include "core/storage/bucket_files.h"

namespace holdfast {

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
  return bucket_of(url).open(url.key);
}

}  // namespace holdfast
