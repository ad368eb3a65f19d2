#include "cli/watched_job.h"

#include <fmt/core.h>

#include "base/error.h"
#include "report/files.h"
#include "storage/directory_lock.h"
#include "storage/local_store.h"

namespace holdfast {

Status status_of(const std::filesystem::path& model_dir) {
  if (std::error_code error; !std::filesystem::is_directory(model_dir, error)) {
    throw InputError(fmt::format("{} is not a model directory: {}", model_dir.string(),
                                 error ? error.message() : "it is a file"));
  }
  const std::optional<Status> status =
      read_status(LocalStore(model_dir), DirectoryLock::is_held(model_dir / kLockFile));
  if (!status) throw InputError(fmt::format("{} holds no job", model_dir.string()));
  return *status;
}

}  // namespace holdfast
