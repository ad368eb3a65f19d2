#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/exit_status.h"
#include "core/base/ids.h"
#include "core/provider/provider.h"
#include "core/storage/store.h"
#include "report/score_notes.h"

namespace holdfast {

struct Recovery {
  ReplicaName name;
  std::string host;
  /// Completes "worker 1 on node3 ...".
  std::string cause;
  Step step = 0;
  double paused_seconds = 0;
  Step steps_replayed = 0;
};

using Scores = std::vector<std::pair<std::string, double>>;

/// "loss 0.0712, accuracy 0.9794".
std::string to_string(const Scores& scores);

/// The evaluation of a checkpoint.
struct Evaluated {
  Step step = 0;
  Scores eval;
};

/// One of a provider's Counters.
struct Counter {
  CounterName name;
  std::uint64_t count = 0;
};

/// The counters that `model` has names for.
std::vector<Counter> name_counters(const ModelDescription& model, const Counters& counts);

/// "2 boxes without area, 1 image without boxes".
std::string to_string(const std::vector<Counter>& counters);

/// What made a finished job's last step its last.
enum class EndedBy : std::uint8_t { length, early_stopping, max_seconds };

/// result.json: how the last run of a job ended. It exists only once that run is over.
struct Result {
  int exit_status = kFinished;
  /// Why the job failed or stopped.
  std::string error;
  /// Running the same command again would take the job further.
  bool resumable = false;
  /// How far the job has trained, or else the checkpoint that a new run would start from.
  Step steps = 0;
  std::uint64_t epochs = 0;
  std::uint64_t examples = 0;
  /// Records that gave no example: damaged, or with a missing value.
  std::uint64_t skipped = 0;
  std::vector<Counter> counters;
  EndedBy ended_by = EndedBy::length;
  double examples_per_second = 0;
  Scores eval;
  ScoreNotes eval_notes;
  /// As `skipped` and `counters`, for `eval`.
  std::uint64_t eval_skipped = 0;
  std::vector<Counter> eval_counters;
  /// What best/ holds.
  std::optional<Evaluated> best;
  std::vector<Recovery> recoveries;
  /// The step of the export's weights, which early stopping may have chosen. 0 unless the job
  /// finished.
  Step export_step = 0;

  /// Takes the final evaluation.
  void set_eval(const ModelDescription& model, const EvalResult& result,
                std::span<const Score> scores);

  bool is_stopped() const { return exit_status == kStopped || exit_status == kInterrupted; }
  bool has_failed() const { return exit_status != kFinished && !is_stopped(); }
  /// For display: "finished", "stopped" or "failed".
  std::string_view status() const;
  /// A job's last line.
  std::string summary() const;
};

std::string to_json(const Result& result);
/// Throws Error.
void write_result(Store& store, const Result& result);
/// Nothing if there is none. Throws InputError if it is damaged.
std::optional<Result> read_result(const Store& store);

}  // namespace holdfast
