#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/clock.h"
#include "core/base/exit_status.h"
#include "core/params/blocks.h"
#include "core/params/progress.h"
#include "core/params/row_run.h"
#include "core/protocol/evaluation_messages.h"
#include "core/protocol/plan.h"

// The messages to and from the master. A report is a process's whole state and doubles as its
// heartbeat, so a lost one, or a new master, needs nothing but the next.

namespace holdfast {

inline constexpr Duration kHeartbeat = std::chrono::milliseconds(100);

struct Identity {
  /// Nothing for a supervisor.
  std::optional<ReplicaName> name;
  Incarnation incarnation = Incarnation::none;
  Incarnation supervisor = Incarnation::none;
  std::string host;
  std::int32_t pid = 0;
  /// Where a server listens, or a worker that others may exchange gradients with.
  Address address;
  /// The instruction sets that decide how the process's arithmetic rounds.
  std::string processor;
  /// The kind of GPU that the process computes on; empty if none.
  std::string gpu;
  /// The launcher looks to this supervisor for the job's status, and signals it to stop the job.
  bool is_chief = false;
};

/// The first message on every link to the master.
struct Hello {
  Identity identity;
  std::uint64_t job_digest = 0;
  /// 0 from a process that reads no data.
  std::uint64_t data_digest = 0;
};

/// A worker's part in the all-reduce group of the view that it reports.
struct GroupReport {
  /// Every member has the state, but for those that are catching up.
  bool is_whole = false;
  /// The worker was catching up, and has the last piece of the state.
  bool has_caught_up = false;
  /// How many rounds the worker has begun. The others wait for the member with the fewest.
  std::uint64_t rounds = 0;
  /// A member that the worker has failed to reach for longer than the timeout.
  Incarnation unreachable = Incarnation::none;
  /// The worker's supervisor holds an MPI rank.
  bool has_relay = false;
  /// The worker's exchange has failed, so the group needs a new view. `relay_has_failed` says that
  /// MPI was the cause.
  bool has_failed = false;
  bool relay_has_failed = false;
  /// A unique name of the worker's GPU. It is empty unless the worker can use NCCL.
  std::string gpu;
};

/// Totals over the whole steps of a worker's life. They are for people, and decide nothing.
struct TimeSpent {
  std::uint64_t steps = 0;
  Duration input{};
  Duration compute{};
  /// Waiting for the rows of tables.
  Duration rows{};
  /// From the last gradient of each step until the next step could begin.
  Duration gaps{};
  /// The shortest gap since the last report.
  std::optional<Duration> shortest_gap;
};

/// From a worker or an evaluator.
struct WorkerReport {
  /// The replica's data is open and its model built.
  bool ready = false;
  Revision revision = Revision::none;
  View view = View::none;
  /// The newest version that the worker has pulled in `view`.
  Step version = 0;
  /// Totals since the process started.
  std::uint64_t slices = 0;
  Duration computed_for{};
  TimeSpent spent;
  /// How long the current task has taken so far, divided by its slices.
  Duration busy_for{};
  /// The file that the current task is waiting for, if it has waited for a while.
  std::string reading;
  /// A shard whose primary the worker has failed to reach for longer than the timeout.
  std::optional<ShardId> unreachable;
  GroupReport group;
  /// Nothing unless the worker can be in a team.
  std::optional<TeamReport> team;
  EvaluationReport evaluation;
  /// What is wrong with the data. No other worker would do better.
  std::string bad_input;
  /// The segment that the worker reads. One that is late may find its files deleted.
  std::optional<std::uint64_t> segment;
};

/// The rows of one shard of one table, as of a checkpoint.
struct RowFile {
  /// Within the folder of all checkpoints' rows.
  std::string name;
  std::string table;
  IdRange range;
  /// The floats of a row with its optimizer state.
  std::uint64_t stride = 0;
  /// The file has the rows that changed after this step, or all rows if this is 0.
  Step since = 0;
  /// About how many ids the shard had, changed or not.
  std::uint64_t ids = 0;
  std::uint64_t bytes = 0;
  std::uint64_t pages = 0;
  /// The checksum of the list of pages that ends the file.
  std::uint64_t digest = 0;
};

/// A shard's file in a checkpoint.
struct ShardFile {
  /// Within the checkpoint's folder.
  std::string name;
  FloatRange range;
  /// The checksum of the weights, then that of each slot.
  std::vector<std::uint64_t> digests;
  /// The floats of an optimizer state that is no whole number of slots, and so is one array; or 0.
  std::uint64_t state_floats = 0;
};

/// Tells one order for a checkpoint from the next.
enum class Ticket : std::uint64_t { none = 0 };

/// Asks for one checkpoint.
struct SaveOrder {
  Ticket ticket = Ticket::none;
  /// The lead shard saves the next step that is a multiple of one of these.
  std::vector<Step> every;
  /// Set instead of `every` when training stands still: each shard saves this version if it is at
  /// it.
  std::optional<Step> exactly;
  /// The checkpoint whose rows need not be written again, or 0.
  Step since = 0;
};

struct SaveStatus {
  /// The last order that the shard has acted on, and the step that was chosen for it.
  Ticket ticket = Ticket::none;
  Step step = 0;
  bool writing = false;
  /// The last write of this view: what it saved, and the file or why there is none.
  Progress progress;
  std::optional<ShardFile> file;
  std::vector<RowFile> row_files;
  std::string error;
};

/// From a shard's primary. Of the servers' shards, only the lead reports any cursors.
struct ShardReport {
  ShardId shard{};
  /// Nothing while the shard loads.
  std::optional<Progress> progress;
  /// Why the timeline's checkpoint could not be loaded.
  std::string damage;
  /// Why training cannot go on, here or anywhere.
  std::string failure;
  /// The newest plan that an update has been made under, and the time without one before that.
  Revision trained_under = Revision::none;
  Duration paused_for{};
  /// The shorter of the last two steps, since one may include a pause. Zero before the first.
  Duration step_time{};
  /// The lane that the shard has waited for longest, and for how long under this plan.
  std::optional<LaneId> late_lane;
  Duration late_for{};
  /// The pairing of a follower that has caught up and could take over, or none.
  Pairing backed_by = Pairing::none;
  /// How long the primary has been waiting for its follower's answer.
  Duration follower_late_for{};
  /// The shard makes no update until a checkpoint has caught up.
  bool waits_for_disk = false;
  /// The shard has all of the next update but the norm of the whole gradient.
  bool waits_for_norm = false;
  /// Totals over the shard's tables.
  std::uint64_t rows = 0;
  std::uint64_t table_bytes = 0;
  SaveStatus save;
};

/// From a server, or from the leader of a group.
struct ServerReport {
  Revision revision = Revision::none;
  View view = View::none;
  /// The server got SIGTERM, and stays only until its shards are safe.
  bool leaving = false;
  /// The memory of the tables in all the server's copies of shards, and its limit.
  std::uint64_t table_bytes = 0;
  std::uint64_t table_limit = std::numeric_limits<std::uint64_t>::max();
  std::vector<ShardReport> shards;
};

/// The cause of a death by SIGTERM, whether or not the replica had time to shut down.
inline constexpr std::string_view kCancelled = "was cancelled (SIGTERM)";

struct Death {
  ReplicaName name;
  Incarnation incarnation = Incarnation::none;
  /// Completes "worker 1 on node3 ...": "was killed by signal 9".
  std::string cause;
  /// How many of this replica's processes in a row have died soon after starting.
  std::uint32_t short_lives = 0;
  /// For the master whose place the reporter has taken: where it ran, and how long it was missed.
  std::optional<std::string> former_host;
  Duration missed_for{};
};

struct SupervisorReport {
  /// Each death is repeated until the master has sent its DeathAck.
  std::vector<Death> deaths;
  std::vector<ReplicaName> retired;
  /// The signal that asked the supervisor to end, or 0. The chief stops the job, and
  /// others leave it.
  std::int32_t stop_signal = 0;
  /// How many times the supervisor got SIGUSR1.
  std::uint64_t save_requests = 0;
};

/// The master's heartbeat.
struct Heartbeat {
  Step step = 0;
  Term term = Term::none;
  /// For the lease: how many supervisors the job has, and whether most cannot reach this master.
  std::uint32_t supervisors = 1;
  bool is_cut_off = false;
};

/// To a supervisor: this death is on record.
struct DeathAck {
  Incarnation incarnation = Incarnation::none;
};

/// To a supervisor: kill this child, and start it again.
struct Restart {
  Incarnation incarnation = Incarnation::none;
  std::string cause;
};

/// To a supervisor: start this replica no more.
struct Retire {
  ReplicaName name;
};

/// The receiver's part is over: the job has ended, or has let it go, or will not have it.
struct End {
  std::int32_t exit_status = 0;
  /// For a supervisor to print.
  std::string line;
  /// This is the job's own status, which the receiver passes on to the platform with its artifacts.
  bool is_answer = false;
};

}  // namespace holdfast
