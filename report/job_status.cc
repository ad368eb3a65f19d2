#include "report/job_status.h"

#include <fmt/core.h>

#include "core/base/error.h"
#include "core/storage/file_names.h"
#include "core/storage/lease_watch.h"

namespace holdfast {

Status status_of(const ModelDirectory& directory) {
  try {
    directory.check_present();
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("{} is not a model directory: {}", directory.locate(""), error.what()));
  }
  const std::optional<Status> status = read_status(directory, live_lease(directory).has_value());
  if (!status) throw InputError(fmt::format("{} holds no job", directory.locate("")));
  return *status;
}

}  // namespace holdfast
