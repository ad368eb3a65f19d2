#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "core/job/job.h"
#include "core/provider/recipe.h"

// These functions block for up to `cluster.wait_seconds`, and throw Unavailable if a bucket stays
// unavailable. They say nothing of a directory that is unfit: `check_job` does.

namespace holdfast {

/// The job of the last run in `model_dir`, if there was one.
std::optional<Job> stored_job(const std::string& model_dir, const ClusterOptions& cluster);

/// The recipe of the checkpoints in `model_dir`, if there are any.
std::optional<Recipe> recipe_of_saved_work(const std::string& model_dir,
                                           const ClusterOptions& cluster);

/// As `load_job`, with the defaults of the format in which the work in `model_dir` began.
Job load_job_for(const std::optional<std::string>& model_dir, const std::filesystem::path& file,
                 std::span<const std::string> overrides);

}  // namespace holdfast
