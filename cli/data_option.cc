#include "cli/data_option.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "core/base/error.h"
#include "core/job/table.h"
#include "data/survey.h"
#include "report/console.h"

namespace holdfast {
namespace {

std::string located(std::string path) {
  const Value value{.type = Value::Type::text,
                    .text = std::move(path),
                    .path = "its value",
                    .origin = "--data",
                    .folder = std::filesystem::current_path()};
  std::string absolute;
  form::Path::read(value, absolute);
  return absolute;
}

bool has_feature(const Job& job, std::string_view name) {
  return std::ranges::count(job.features, name, &FeatureSpec::name) > 0;
}

}  // namespace

Source source_from_flags(std::span<const std::string> flags, const Job& job, const Job& known) {
  Source source;
  for (const std::string& flag : flags) {
    const std::string name = flag.substr(0, flag.find('='));
    if (name == flag || !has_feature(known, name)) {
      source.patterns.push_back(located(flag));
    } else if (has_feature(job, name)) {
      source.by_feature[name] = located(flag.substr(name.size() + 1));
    }
  }
  const std::size_t files = source.by_feature.size();
  if (source.patterns.empty() ? files == job.features.size() : files == 0) return source;

  std::vector<std::string> form;
  form.reserve(job.features.size());
  for (const FeatureSpec& feature : job.features) form.push_back(feature.name + "=FILE");
  throw InputError(fmt::format(
      "{}; give --data {}, or --data PATTERN for files that hold every feature",
      flags.empty() ? "the job has no data.eval" : "--data needs a file for each feature",
      fmt::join(form, " --data ")));
}

void warn_aloud(std::string_view warning) {
  StandardConsole(false).complain(fmt::format("warning: {}", warning));
}

DataSurvey survey_aloud(Job& job) {
  const Log complain = [](std::string_view line) { StandardConsole(false).complain(line); };
  DataSurvey survey = survey_data(job, std::array{Split::eval}, complain);
  for (const std::string& warning : survey.warnings) warn_aloud(warning);
  return survey;
}

}  // namespace holdfast
