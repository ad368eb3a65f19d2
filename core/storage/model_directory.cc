#include "core/storage/model_directory.h"

#include "core/storage/bucket_store.h"
#include "core/storage/local_store.h"
#include "core/storage/unavailable.h"

namespace holdfast {

void ModelDirectory::check_fence() const {
  if (fence_ && read_text(fence_->name) != fence_->text) throw DirectoryLost(locate(""));
}

std::unique_ptr<ModelDirectory> open_model_directory(const std::string& location) {
  if (!is_url(location)) return std::make_unique<LocalStore>(location);
  return std::make_unique<BucketStore>(BucketUrl::parse(location),
                                       CloudEnvironment::of_this_process());
}

std::unique_ptr<LeaseStore> open_lease_store(const std::string& location) {
  if (!is_url(location)) return std::make_unique<LocalStore>(location);
  return std::make_unique<BucketStore>(
      BucketUrl::parse(location), CloudEnvironment::of_this_process(), BucketStore::Use::leases);
}

std::string absolute_location(const std::string& location) {
  if (is_url(location)) return std::string(without_final_slashes(location));
  return (std::filesystem::absolute(location) / "").lexically_normal().parent_path();
}

}  // namespace holdfast
