#include "launch/chaos_orders.h"

#include <fmt/format.h>

#include <cstdlib>
#include <sstream>

#include "core/base/error.h"
#include "core/job/job_file.h"
#include "launch/supervisor/host.h"

namespace holdfast {
namespace {

constexpr const char* kChaosDirectory = "HOLDFAST_CHAOS_DIR";
/// A "KEY=VALUE" on each line.
constexpr const char* kChaosSettings = "HOLDFAST_CHAOS_SETTINGS";

/// One spelling for a folder that need not exist.
std::filesystem::path resolved_folder(const std::filesystem::path& folder) {
  std::error_code unreadable;
  return std::filesystem::weakly_canonical(std::filesystem::absolute(folder), unreadable) / "";
}

}  // namespace

void give_chaos_orders(const std::filesystem::path& model_dir,
                       const std::vector<std::string>& overrides) {
  // NOLINTBEGIN(concurrency-mt-unsafe)
  ::setenv(kChaosDirectory, std::filesystem::absolute(model_dir).c_str(), 1);
  ::setenv(kChaosSettings, fmt::format("{}", fmt::join(overrides, "\n")).c_str(), 1);
  // NOLINTEND(concurrency-mt-unsafe)
}

Job follow_chaos_orders(Job job, const std::string& model_dir) {
  const std::optional<std::string> watched = environment(kChaosDirectory);
  if (!watched) return job;
  if (resolved_folder(*watched) != resolved_folder(model_dir)) {
    throw InputError(
        fmt::format("the script trains in {}, but chaos watches {}; give both the same new folder",
                    model_dir, *watched));
  }
  std::vector<std::string> overrides;
  std::istringstream lines(environment(kChaosSettings).value_or(""));
  for (std::string line; std::getline(lines, line);) overrides.push_back(line);
  return job_from_json(to_json(job), "the script's job", overrides);
}

}  // namespace holdfast
