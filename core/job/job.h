#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/ids.h"
#include "core/job/data_spec.h"
#include "core/job/model_spec.h"

// A job file with every default filled in: plain values that any thread may read. The meaning of
// each key is in docs/job-file.md.

namespace holdfast {

/// The version of manifests, recipes and model.json. All earlier versions are read too.
inline constexpr std::uint32_t kFormatVersion = 2;

enum class Mode : std::uint8_t { sync, async };

/// How a job ends when `train.max_seconds` have passed.
enum class OutOfTime : std::uint8_t { stop, finish };

enum class Strategy : std::uint8_t { automatic, parameter_server, allreduce };
enum class DeviceChoice : std::uint8_t { automatic, cpu, cuda };
enum class Precision : std::uint8_t { fp32, bf16 };

struct TrainSpec {
  std::uint32_t batch_size = 32;
  std::uint32_t slices = 2;
  /// At least one of `epochs` and `max_steps` is set, unless the job follows its data.
  std::optional<std::uint64_t> epochs;
  /// In place of `epochs`, for a job that follows its data.
  std::optional<std::uint64_t> max_segments;
  std::optional<Step> max_steps;
  /// A limit on each run of the job, not on their sum.
  std::optional<double> max_seconds;
  OutOfTime on_max_seconds = OutOfTime::stop;
  std::uint32_t threads = 1;
  Mode mode = Mode::sync;
  std::optional<Step> max_staleness;
  /// If it is automatic, the cluster decides: all-reduce where it has no servers.
  Strategy strategy = Strategy::automatic;
  DeviceChoice device = DeviceChoice::automatic;
  /// The precision of the inputs of matmuls and convolutions. Weights and sums stay fp32.
  Precision precision = Precision::fp32;

  bool operator==(const TrainSpec&) const = default;
};

struct EvalSpec {
  /// Evaluations during training. There are none unless one of the three is set, and the first two
  /// are never both set.
  std::optional<Step> every_steps;
  std::optional<std::uint64_t> every_epochs;
  std::optional<double> every_seconds;
  /// The limit for each evaluation during training; 0 for all the data.
  std::uint64_t max_examples = 100'000;
  /// What makes one model better than another: "loss", or one of the model's metrics.
  std::string monitor = "loss";
  /// Training ends when so many evaluations by steps or epochs in a row have not been better.
  std::optional<std::uint32_t> patience;
  double min_delta = 0;
  /// Whether the page and TensorBoard's files show examples of the evaluation data.
  bool images = false;

  bool operator==(const EvalSpec&) const = default;
};

struct CheckpointSpec {
  /// If neither `every_seconds` nor `every_steps` is set, the cost of checkpoints decides.
  std::optional<double> every_seconds;
  std::optional<Step> every_steps;
  std::uint32_t keep = 3;
  /// The most checkpoints over which the rows of one are spread.
  std::uint32_t max_chain = 16;
};

enum class Transport : std::uint8_t { automatic, tcp, mpi };

enum class GradientCompression : std::uint8_t { none, bf16 };

/// The `[cluster]` table: how replicas treat each other. Who they are is the ClusterSpec.
struct ClusterOptions {
  Transport transport = Transport::automatic;
  bool encrypt = true;
  /// Applies to the dense gradients that travel.
  GradientCompression compression = GradientCompression::none;
  /// Whether blocks may go from GPU to GPU through NCCL.
  bool nccl = true;
  /// 0 if the job leaves it to the master, which goes by the servers' hosts and memory.
  std::uint32_t ps_copies = 0;
  /// A replica that says nothing for this long is given up.
  double timeout_seconds = 10;
  /// A worker that spends this long on one slice is restarted.
  double stuck_seconds = 120;
  /// The longest wait for something that the job cannot do without.
  double wait_seconds = 600;
  /// Crashes in a row after which a replica is retired, or the step is blamed.
  std::uint32_t max_restarts = 5;
  /// What one server may spend on tables, or without any on its copies of shards. If it is not set,
  /// the host's memory decides.
  std::optional<double> ps_memory_gb;
};

/// Where version 0 comes from, if not from the seed alone.
struct InitSpec {
  enum class Restore : std::uint8_t { all, weights };

  /// An absolute path or a URL; empty for none.
  std::string from;
  /// If it is not set, all that `from` holds.
  std::optional<Restore> restore;
  /// The steps that the optimizers made before this job. It is read from `from`, not set by the
  /// user.
  Step earlier_steps = 0;
  /// Whether schedules count `earlier_steps` too.
  bool continue_schedule = false;
};

struct Job {
  std::uint64_t seed = 0;
  /// The format version in which the job began, whose defaults it keeps.
  std::uint32_t first_format = kFormatVersion;
  /// Empty for the built-in provider. Any other brings its own data and model, and the job has no
  /// `model`. It has `data` and `features` only if it follows files that the built-in readers read.
  std::string provider;
  /// The other provider's model has tables. That decides the cluster, which is settled before the
  /// model is described.
  bool provider_has_tables = false;
  DataSpec data;
  /// Sorted by name.
  std::vector<FeatureSpec> features;
  ModelSpec model;
  OptimizerSpec optimizer;
  InitSpec init;
  TrainSpec train;
  EvalSpec eval;
  CheckpointSpec checkpoint;
  ClusterOptions cluster;
  /// The job file names no `train.slices`, so a cluster of GPUs may choose them. It is not stored.
  bool has_default_slices = false;
};

/// Whether the job asks for evaluations during training. It gets them if it has data for them.
inline bool is_periodic(const EvalSpec& eval) {
  return eval.every_steps || eval.every_epochs || eval.every_seconds;
}

/// After how many epochs the job ends. A segment of followed data is an epoch.
inline std::optional<std::uint64_t> epoch_limit(const TrainSpec& train) {
  return train.epochs ? train.epochs : train.max_segments;
}

/// An async update is a whole batch from one lane.
inline std::uint32_t slices_per_update(const TrainSpec& train) {
  return train.mode == Mode::async ? 1 : train.slices;
}

}  // namespace holdfast
