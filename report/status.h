#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/ids.h"
#include "core/storage/store.h"
#include "report/result.h"
#include "report/step_time.h"

namespace holdfast {

enum class JobState : std::uint8_t {
  running,
  finished,
  stopped,
  failed,
  /// It was ended from outside, and left no result.
  dead
};

enum class ReplicaState : std::uint8_t {
  starting,
  running,
  /// Ready, with no slice or shard to work on.
  spare,
  /// Set aside as a straggler.
  slow,
  /// Its process is there, and its heartbeats are late.
  silent,
  leaving,
  lost,
  /// It will not be started again.
  retired,
  /// The job is over.
  ended
};

// The words that people see, and that status.json and history.json store.
std::string_view to_string(JobState state);
std::string_view to_string(ReplicaState state);

struct ReplicaStatus {
  ReplicaName name;
  std::string host;
  /// The process that does the role's work; 0 if there is none.
  std::int32_t pid = 0;
  ReplicaState state = ReplicaState::starting;
  /// The slices that a worker holds.
  std::uint32_t slices = 0;
  /// For a server: the memory of all its tables, and the rows of those that it serves.
  std::uint64_t table_bytes = 0;
  std::uint64_t rows = 0;
  /// For a worker: recent, or over the run once that has ended.
  std::optional<StepTime> step_time;
};

/// How far a job with `data.follow` is behind its data.
struct Backlog {
  /// The segments that have arrived, and that the newest checkpoint has not passed.
  std::uint64_t segments = 0;
  /// How long the first of those has waited.
  double seconds = 0;
  /// The last segment that it has passed; empty if none.
  std::string last_saved;
};

/// A job as `holdfast status` shows it. The master writes it several times a second.
struct Status {
  JobState state = JobState::running;
  /// What it is doing or waiting for, or how it ended.
  std::string activity;
  Step step = 0;
  std::uint64_t epoch = 0;
  /// From 0 to 1, as far as that can be known.
  double fraction_done = 0;
  std::optional<double> loss;
  double learning_rate = 0;
  double examples_per_second = 0;
  /// The step of the newest checkpoint.
  Step checkpoint = 0;
  /// How many copies every shard has that could serve it.
  std::uint32_t copies = 0;
  std::uint64_t recoveries = 0;
  std::vector<ReplicaStatus> replicas;
  /// The latest evaluation. It comes from the History.
  std::optional<Evaluated> evaluation;
  /// The live page's address; empty if there is none.
  std::string url;
  /// Only for a job with `data.follow`, whose epochs are segments and whose evaluations are of
  /// those.
  std::optional<Backlog> backlog;
};

std::string to_json(const Status& status);
/// For a person: a few lines and a table.
std::string to_text(const Status& status);

/// A job's last `status`, updated for its end with `result`.
Status ended_status(Status status, const Result& result);

/// The job in `store`, whether it runs, has ended or has died; nothing if there is no job.
/// `is_running` says whether its lease is live. Throws InputError if a file is damaged.
std::optional<Status> read_status(const Store& store, bool is_running);

}  // namespace holdfast
