#include "cli/inspect/inspect.h"

#include <filesystem>

#include "checkpoint/manifest.h"
#include "cli/commands.h"
#include "core/base/error.h"
#include "core/job/data_schema.h"
#include "core/job/setting.h"
#include "core/storage/url.h"

namespace holdfast {
namespace {

std::string absolute_path(const std::string& path) {
  if (path.empty()) throw InputError("name a file or a folder to inspect");
  std::string whole =
      is_url(path) ? path : std::filesystem::absolute(path).lexically_normal().string();
  if (whole.size() > 1 && whole.ends_with('/')) whole.pop_back();
  return whole;
}

/// The `[data]` table of a job that would train on `path`.
DataSpec data_for(const std::string& path, std::span<const std::string> overrides) {
  Value root{.type = Value::Type::table};
  for (const std::string& setting : overrides) apply_setting(root, setting);
  apply_setting(root, "data.train=inspected");
  assign_paths(root);
  DataSpec data;
  Table::read(root, [&](Table& job) {
    job.required("data", data, form::TableOf<DataSpec>{describe_data});
  });
  data.train = {.patterns = {path}};
  return data;
}

}  // namespace

int inspect_command(const InspectOptions& options, CommandOutput& output) {
  const std::unique_ptr<Files> files = make_files();
  const std::string path = absolute_path(options.path);
  const DataSpec data = data_for(path, options.overrides);
  if (options.target) {
    std::optional<TaskKind> task;
    if (!options.task.empty()) {
      task = options.task == "regression" ? TaskKind::regression : TaskKind::classification;
    }
    output.print(propose_job(*files, data, *options.target, task, output));
    return kFinished;
  }
  try {
    if (inspect_model(*files, path, output)) return kFinished;
  } catch (const DamagedCheckpoint& damage) {
    throw InputError(damage.what());
  }
  return inspect_data(*files, data, output) ? kFinished : kBadInput;
}

}  // namespace holdfast
