#include "launch/preflight.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/text.h"

namespace holdfast {

std::string CheckedJob::summary() const {
  std::string text = counted(model.parameter_count, "parameter");
  if (data.train_examples > 0) text += ", " + counted(data.train_examples, "example");
  if (job.train.mode == Mode::async) {
    return fmt::format("{}, async batches of {} from {}", text, job.train.batch_size,
                       counted(job.train.slices, "lane"));
  }
  return fmt::format("{}, batches of {} in {}", text, job.train.batch_size,
                     counted(job.train.slices, "slice"));
}

CheckedJob check_job(Job job, std::span<const Role> roles) {
  const auto has = [&](Role role) { return std::ranges::count(roles, role) > 0; };
  CheckedJob checked{.job = std::move(job)};
  checked.model = describe_model(checked.job);
  const bool trains = has(Role::master) || has(Role::worker);
  try {
    if (trains) survey_data(checked.job, Split::train, checked.data);
    if ((trains || has(Role::evaluator)) && !checked.job.data.eval.empty()) {
      survey_data(checked.job, Split::eval, checked.data);
    }
  } catch (const Error& error) {
    throw InputError(error.what());
  }
  return checked;
}

void check_model_dir(const std::filesystem::path& model_dir) {
  if (model_dir.empty()) throw InputError("--model-dir is empty");
  const std::string refusal =
      fmt::format("the model directory {} cannot be used", model_dir.string());
  // As a path it would be a local folder called "gs:", which is lost with the container.
  if (model_dir.native().find("://") != std::string::npos) {
    throw InputError(refusal + ": it is a URL; mount the storage, and give its path");
  }
  std::filesystem::path folder = std::filesystem::absolute(model_dir);
  while (::faccessat(AT_FDCWD, (folder / ".").c_str(), W_OK | X_OK, AT_EACCESS) != 0) {
    if (errno != ENOENT || !folder.has_relative_path()) throw InputError(with_errno(refusal));
    folder = folder.parent_path();
  }
}

}  // namespace holdfast
