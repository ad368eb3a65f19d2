#include "launch/preflight.h"

#include <fmt/core.h>

#include <algorithm>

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

}  // namespace holdfast
