#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/manifest.h"
#include "core/job/cluster_spec.h"
#include "core/storage/store.h"
#include "data/survey.h"
#include "launch/devices.h"
#include "launch/supervisor/host_setup.h"
#include "model/model.h"

namespace holdfast {

/// A job that has passed the checks that come before step 1.
struct CheckedJob {
  Job job;
  ModelSummary model;
  DataSurvey data;
  /// As in a Recipe.
  std::uint64_t eval_digest = 0;
  /// What each server of this host may spend on tables.
  std::uint64_t table_bytes = 0;
  /// Lines on what `init.from` gives.
  std::vector<std::string> inheritance;
  /// When the checks began, in seconds since 1970: the start of this attempt.
  double began = 0;
  /// The GPUs that this host's workers are to use.
  GpuCensus gpus;
  /// A line on what the workers compute on. It may be empty.
  std::string device_note;
  /// How many workers and servers share the host.
  std::uint32_t host_workers = 0;
  std::uint32_t host_servers = 0;

  std::unique_ptr<Provider> provider() const;
  Recipe recipe() const;
  /// The job as the supervisor of `spec` needs it.
  PreparedJob prepare(const ClusterSpec& spec) const;

  /// "407,050 parameters, 60,000 examples, batches of 128 in 4 slices".
  std::string summary() const;
  /// What the survey has seen, a line each, without its warnings.
  std::vector<std::string> notes() const;
};

/// The `replica` command: a supervisor's child that uses the built-in provider.
[[noreturn]] void run_builtin_replica();

/// What one host needs for its part in a job.
struct Needs {
  /// The data that the host reads: a server's host need not have any.
  std::vector<Split> splits;
  /// All the replicas that share the host's memory.
  ClusterSpec replicas;
  std::optional<std::string> model_dir;
  /// If not set, the host's GPUs are looked for.
  std::optional<GpuCensus> gpus;
  /// The tasks whose GPUs are to be tried; if it is not set, all of `replicas`.
  std::optional<std::vector<Task>> gpu_tasks;
};

/// The data that these tasks read between them.
std::vector<Split> splits_read_by(const std::vector<Task>& tasks);

/// Checks the model and all of `needs`. A listing that the job has already is kept, and compared
/// with this host's files. It says so if it is slow, and ends the process after
/// `cluster.wait_seconds`. A job with `data.follow` waits for its first segment, however long that
/// takes. Throws InputError, with every problem that it finds.
CheckedJob check_job(Job job, const Needs& needs);

/// Passes on the survey's lines, and ends the process if the survey outlasts `timeout`.
Log watch_survey(Duration timeout);

/// For `Recipe::eval_digest`, once the data has been surveyed. It reads a bounded part of the
/// files.
std::uint64_t digest_eval_data(const Job& job);

/// Checks that this process could make or use the directory, and leaves it as it was. Throws
/// InputError.
void check_model_dir(const std::string& model_dir);

}  // namespace holdfast
