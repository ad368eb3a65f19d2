#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/job/job.h"

// What `holdfast chaos` tells the job of a script, whose command line is not its own, through the
// environment.

namespace holdfast {

/// For the processes that this one starts from now on. No other thread may read the environment.
void give_chaos_orders(const std::filesystem::path& model_dir,
                       const std::vector<std::string>& overrides);

/// `job` with the overrides of the chaos that has started this process, if one has. Throws
/// InputError if that watches another directory than `model_dir`.
Job follow_chaos_orders(Job job, const std::string& model_dir);

}  // namespace holdfast
