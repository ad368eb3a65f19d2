#include "core/storage/files.h"

#include "core/storage/bucket_files.h"
#include "core/storage/local_files.h"

namespace holdfast {
namespace {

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
  BucketFiles buckets_{Surroundings::of_this_process()};
};

}  // namespace

std::unique_ptr<Files> make_files() { return std::make_unique<AnyFiles>(); }

}  // namespace holdfast
