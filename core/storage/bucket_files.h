#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "core/storage/cloud/bucket.h"
#include "core/storage/files.h"

namespace holdfast {

/// Objects by their gs:// or s3:// URLs. A folder is whatever keys have in common before a "/". An
/// open object stays at its version: once that is gone, reading throws InputError.
class BucketFiles final : public Files {
 public:
  explicit BucketFiles(Surroundings surroundings) : surroundings_(std::move(surroundings)) {}

  std::optional<FileEntry> stat(std::string_view path) const override;
  std::vector<FileEntry> list(std::string_view folder) const override;
  std::unique_ptr<ReadableFile> open(std::string_view path) const override;

 private:
  const Bucket& bucket_of(const BucketUrl& url) const;

  Surroundings surroundings_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::unique_ptr<Bucket>> buckets_;
};

}  // namespace holdfast
