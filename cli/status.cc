#include "cli/status.h"

#include <fmt/core.h>

#include "cli/commands.h"
#include "core/base/error.h"
#include "core/storage/file_names.h"
#include "report/history.h"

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

int status_command(const std::string& model_dir, bool as_json) {
  const std::unique_ptr<ModelDirectory> directory = open_model_directory(model_dir);
  Status status = status_of(*directory);
  const History history = read_history(*directory).value_or(History{});
  if (!history.evaluations.empty()) status.evaluation = history.evaluations.back();
  fmt::print("{}", as_json ? to_json(status) : to_text(status) + to_text(history));
  return kFinished;
}

}  // namespace holdfast
