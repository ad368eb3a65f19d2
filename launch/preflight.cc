#include "launch/preflight.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "report/console.h"
#include "storage/model_directory.h"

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

std::vector<std::string> CheckedJob::notes() const {
  constexpr std::size_t kShown = 12;
  std::vector<std::string> lines = data.notes;
  for (const FeatureSpec& feature : job.features) {
    if (!feature.learnt || feature.learnt->names.empty()) continue;
    const std::span<const std::string> names = feature.learnt->names;
    lines.push_back(fmt::format("features.{}: {} classes: {}{}", feature.name,
                                with_commas(names.size()),
                                fmt::join(names.first(std::min(names.size(), kShown)), ", "),
                                names.size() > kShown ? ", ..." : ""));
  }
  if (!job.data.has_eval()) {
    lines.emplace_back("no data.eval or data.holdout, so the model will not be evaluated");
  }
  return lines;
}

CheckedJob check_job(Job job, std::span<const Role> roles) {
  const auto has = [&](Role role) { return std::ranges::count(roles, role) > 0; };
  CheckedJob checked{.job = std::move(job)};
  std::vector<std::string> problems;
  try {
    describe_model(checked.job);
  } catch (const InputError& error) {
    problems.emplace_back(error.what());
  }
  std::vector<Split> splits;
  if (has(Role::master) || has(Role::worker)) splits.push_back(Split::train);
  if (!splits.empty() || has(Role::evaluator)) splits.push_back(Split::eval);
  checked.data = survey_data(
      checked.job, splits, [](std::string_view line) { StandardConsole(false).say(line); },
      std::move(problems));
  // It must also fit the classes that the survey has found.
  checked.model = describe_model(checked.job);
  return checked;
}

void check_model_dir(const std::string& model_dir) {
  if (model_dir.empty()) throw InputError("--model-dir is empty");
  const std::unique_ptr<ModelDirectory> directory = open_model_directory(model_dir);
  try {
    directory->check_usable();
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("the model directory {} cannot be used: {}", model_dir, error.what()));
  }
}

}  // namespace holdfast
