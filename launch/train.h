#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/protocol/control_messages.h"
#include "launch/launchers/launchers.h"
#include "launch/platforms/artifact_uploader.h"
#include "report/console.h"

namespace holdfast {

/// What `holdfast train` was told, on its command line or by SageMaker.
struct TrainOptions {
  /// Only a replica that joins a job can do without one.
  std::optional<std::filesystem::path> job_file;
  std::vector<std::string> overrides;
  /// A path or a URL.
  std::optional<std::string> model_dir;
  ClusterFlags cluster;
  std::optional<Step> from_step;
  /// Where the master serves the job's page: "[HOST:]PORT" or "none".
  std::optional<std::string> listen;
  /// Google's name for the model directory, which counts only if there is no `model_dir`.
  std::optional<std::string> job_dir;
  /// The folder, within the model directory, of a tuning trial.
  std::optional<std::string> trial;
  /// This host's place among SageMaker's hosts, if there are several.
  std::optional<TaskNumber> number;
  Destinations destinations;
};

/// Runs this process's part in a job, under whichever launcher started it, and returns its exit
/// status and last line, if it has one. Throws InputError for what is found before step 1.
End train(const TrainOptions& options, Console& console);

/// For a `holdfast train` whose command line is wrong: throws `mistake`. Under mpirun only the
/// first such rank does, and the others return, so that the user reads one message.
void refuse_usage(const InputError& mistake);

}  // namespace holdfast
