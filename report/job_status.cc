#include "report/job_status.h"

#include <fmt/core.h>

#include "core/base/error.h"
#include "core/storage/file_names.h"

namespace holdfast {

Status status_of(const ModelDirectory& directory) {
  try {
    directory.check_present();
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("{} is not a model directory: {}", directory.locate(""), error.what()));
  }
  const std::optional<Status> status = read_status(directory, directory.is_held(kLockFile));
  if (!status) throw InputError(fmt::format("{} holds no job", directory.locate("")));
  return *status;
}

}  // namespace holdfast
