#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compute/cuda/gpus.h"
#include "core/base/error.h"
#include "core/job/job.h"
#include "core/protocol/control_messages.h"
#include "launch/launchers/launchers.h"
#include "launch/platforms/artifact_uploader.h"
#include "report/console.h"

namespace holdfast {

struct Needs;
struct PreparedJob;

/// A job that brings its own provider, in place of a job file.
struct ProvidedJob {
  Job job;
  /// Does for it what `check_job` does for a job file, once the launcher has settled its strategy.
  std::function<PreparedJob(const Job&, const Needs&)> check;
  /// The host's GPUs, as another process has found them: this one's forks could not use CUDA if it
  /// had looked itself.
  GpuCensus gpus;
};

/// What `holdfast train` was told, on its command line or by SageMaker, or what `holdfast.fit` was.
struct TrainOptions {
  /// Only a replica that joins a job can do without one.
  std::optional<std::filesystem::path> job_file;
  std::vector<std::string> overrides;
  std::optional<ProvidedJob> provided;
  /// If it is set, it gets a job file's job once that has passed this host's checks.
  std::function<void(const PreparedJob&)> on_prepared;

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

/// Whether this process is one of several that a launcher has started for one job.
bool launcher_counts_workers();

/// For a `holdfast train` whose command line is wrong: throws `mistake`. Under mpirun only the
/// first such rank does, and the others return, so that the user reads one message.
void refuse_usage(const InputError& mistake);

}  // namespace holdfast
