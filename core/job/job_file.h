#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/job/job.h"

namespace holdfast {

/// Reads a job file and applies `overrides`, each "KEY=VALUE" as given to --set. Throws InputError
/// with the file, line and key, or the override, that is at fault. It opens no data file.
Job load_job(const std::filesystem::path& file, std::span<const std::string> overrides = {});

/// The job as one JSON object with the job file's keys and every default. Equal jobs give equal
/// text. This is how a job reaches replicas and checkpoints.
std::string to_json(const Job& job);

/// The inverse of `to_json`. Throws InputError, naming `origin`.
Job job_from_json(std::string_view json, std::string_view origin,
                  std::span<const std::string> overrides = {});

/// As `job_from_json`, for a job stored in any `format` version. Throws InputError for a version
/// later than this release's.
Job stored_job_from_json(std::string_view json, std::string_view origin, long double format);

/// The override that gives a job file the defaults of that format version.
std::string first_format_setting(std::uint32_t format);

/// Throws InputError, naming each key with both values, unless a checkpoint of `saved` may go on as
/// `wanted`. Paths are not compared, since data may move: its content is data/'s to compare.
void require_resumable(const Job& saved, const Job& wanted);

/// A line for each key of `[features]` that differs, with both values. What was learnt is left out.
std::vector<std::string> changes_of_features(const Job& earlier, const Job& job);

}  // namespace holdfast
