#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "launch/launchers.h"
#include "protocol/control_messages.h"
#include "report/console.h"

namespace holdfast {

/// What `holdfast train` was told on its command line.
struct TrainOptions {
  /// Only a replica that joins a job can do without one.
  std::optional<std::filesystem::path> job_file;
  std::vector<std::string> overrides;
  std::optional<std::filesystem::path> model_dir;
  ClusterFlags cluster;
  std::optional<Step> from_step;
};

/// Plays this process's part in a job, under whichever launcher started it, and returns its exit
/// status and last line, if it has one. Throws InputError for what is found before step 1.
End train(const TrainOptions& options, Console& console);

}  // namespace holdfast
