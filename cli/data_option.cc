#include "cli/data_option.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/job_file.h"
#include "core/job/table.h"
#include "data/patterns.h"
#include "data/record_source.h"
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

/// Whether a file or a folder has that path, or a file matches it.
bool names_anything(const std::string& pattern, const DataSpec& data) {
  if (pattern.empty()) return false;
  const Source source{.patterns = {located(pattern)}};
  std::error_code ignored;
  return std::filesystem::exists(source.patterns.front(), ignored) ||
         find_files(*make_files(), "--data", source, data, 1).problems.empty();
}

bool may_change_after_training(std::string_view key) {
  if (key.starts_with("data.")) return true;
  // A custom layer's options may have any name.
  return key.find(".options.") == std::string_view::npos &&
         (key.ends_with(".min_score") || key.ends_with(".nms_overlap") ||
          key.ends_with(".max_boxes"));
}

}  // namespace

Source source_from_flags(std::span<const std::string> flags, const Job& job, const Job& known) {
  Source source;
  std::vector<std::string> unused;
  for (const std::string& flag : flags) {
    const std::string name = flag.substr(0, flag.find('='));
    // A partition's folder, such as day=3, is spelt like a feature's file.
    const bool is_url = flag.find("://") != std::string::npos;
    if (name == flag || !has_feature(known, name) || (!is_url && names_anything(flag, job.data))) {
      source.patterns.push_back(located(flag));
    } else if (has_feature(job, name)) {
      source.by_feature[name] = located(flag.substr(name.size() + 1));
    } else {
      unused.push_back(flag);
    }
  }
  // Where no feature has a file, one that is neither a path nor a file is a misspelt partition.
  for (const std::string& flag : unused) {
    if (source.by_feature.empty() && !names_anything(flag.substr(flag.find('=') + 1), job.data)) {
      source.patterns.push_back(located(flag));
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

Job with_overrides(Job job, std::span<const std::string> overrides) {
  job.data.train = {.patterns = {"/"}};
  job.data.eval = {};
  job.data.holdout.reset();
  job.eval = {};
  for (const std::string& setting : overrides) {
    if (may_change_after_training(setting.substr(0, setting.find('=')))) continue;
    throw InputError(
        fmt::format("--set {}: only the keys of [data] can change now, and an ssd layer's "
                    "min_score, nms_overlap and max_boxes",
                    setting));
  }
  job = job_from_json(to_json(job), "the model", overrides);
  job.data.train = {};
  return job;
}

void require_columns(const Job& job, std::span<const std::string> columns,
                     std::string_view advice) {
  if (columns.empty() || job.data.eval.patterns.empty()) return;
  const auto files = make_files();
  const Matches matches = find_files(*files, "--data", job.data.eval, job.data, 1);
  if (!matches.problems.empty() || matches.files.empty()) return;
  const OpenFile open(*files, "--data", matches.files.front(), job.data);
  if (open.records->keys().empty() || open.records->answers_to_any_name()) return;
  for (const std::string& column : columns) {
    const Key key{.name = column, .use = Key::Use::id};
    if (!must_have(open, key, job.data) || open.records->has(key)) continue;
    throw InputError(fmt::format("{}. {}", lacks_key(open, column), printable(advice)));
  }
}

std::span<Batch> read_batches(Dataset& data, SliceRequest& request, std::span<Batch> batches) {
  std::size_t count = 0;
  while (count < batches.size() && !request.from.dry) {
    request.from = data.read(request, batches[count++]);
  }
  return batches.first(count);
}

DataSurvey survey_aloud(Job& job) {
  const Log complain = [](std::string_view line) { StandardConsole(false).complain(line); };
  DataSurvey survey = survey_data(job, std::array{Split::eval}, complain);
  for (const std::string& warning : survey.warnings) warn_aloud(warning);
  return survey;
}

}  // namespace holdfast
