#include "cli/inspect.h"

#include <filesystem>

#include "base/error.h"
#include "cli/commands.h"
#include "fault/manifest.h"
#include "job/data_schema.h"
#include "job/setting.h"
#include "storage/url.h"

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

int inspect_command(const std::string& given, std::span<const std::string> overrides) {
  const std::unique_ptr<Files> files = make_files();
  const std::string path = absolute_path(given);
  const DataSpec data = data_for(path, overrides);
  StandardConsole console(false);
  try {
    if (inspect_model(*files, path, console)) return kFinished;
  } catch (const DamagedCheckpoint& damage) {
    throw InputError(damage.what());
  }
  return inspect_data(*files, data, console) ? kFinished : kBadInput;
}

}  // namespace holdfast
