#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/protocol/plan.h"
#include "core/storage/store.h"
#include "fault/crash_loop.h"
#include "fault/segment_list.h"
#include "report/result.h"

namespace holdfast {

/// Training's totals at a moment of the wall clock, which is the clock that two masters share.
struct Milestone {
  double unix_time = 0;
  std::uint64_t examples = 0;
};

/// A replica that was lost.
struct LostReplica {
  /// None once the replica has come back, so that losing it again is a new loss.
  Incarnation incarnation = Incarnation::none;
  /// The replica's supervisor has reported its death, and the crash has been counted.
  bool is_counted = false;
  /// The recovery is over and has been announced.
  bool is_reported = false;
  Recovery recovery;
};

/// The monitored score of an evaluation that counts towards early stopping.
struct EvalPoint {
  Step step = 0;
  double score = 0;
  /// How many epochs were complete at that step. Only a job with `eval.every_epochs` knows.
  std::uint64_t epochs = 0;
};

/// The evaluations during training. They outlast a run, and each manifest has a copy.
struct EvalHistory {
  /// A digest of all that the scores depend on besides the weights.
  std::uint64_t basis = 0;
  /// The last checkpoint that was evaluated, or tried.
  Step step = 0;
  /// The checkpoint that early stopping needs next, if it is after `step`. It is recorded before
  /// training goes on, so that its loss is noticed.
  Step due = 0;
  /// Oldest first.
  std::vector<EvalPoint> points;
  /// The best evaluation. It is recorded before best/ is written, so that a crash in between cannot
  /// mislabel that folder. It has no scores while it waits to be evaluated on a new basis.
  std::optional<Evaluated> best;
  bool is_best_exported = false;
  /// What best/ holds, which lags `best` until the export is written.
  std::optional<Evaluated> exported;
};

/// What a master must know of its predecessor's decisions. Each term has its own file, so
/// that a deposed master's late write replaces nothing.
struct MasterRecord {
  Placement placement;
  /// The pairings whose followers could take over.
  std::set<Pairing> backed;
  /// The newest checkpoint that was ever published, so that its absence is noticed.
  Step checkpoint = 0;
  std::set<Step> damaged;
  EvalHistory eval_history;
  SegmentList segments;
  /// The --from-step that this run has applied, and need not apply again if it is resumed.
  std::optional<Step> went_back_to;
  /// When this run was started, in seconds since 1970.
  double started = 0;
  /// This run's first step, and its last.
  std::optional<Milestone> began;
  std::optional<Milestone> ended;
  CrashLoop crash_loop;
  /// How far training had come, and in which timeline, when an earlier master was last seen.
  Timeline last_seen_in = Timeline::none;
  Step last_seen_at = 0;
  /// This run's losses, oldest first.
  std::vector<LostReplica> lost_replicas;

  /// The index of this process in `lost_replicas`.
  std::optional<std::size_t> find_lost(Incarnation incarnation) const;
};

std::string to_json(const MasterRecord& record);
/// The newest term's, or an empty record if there is none. Throws InputError if it is damaged.
MasterRecord read_record(const Store& store);
/// When this returns, every later term will start from `text` or from a newer record. `store` must
/// be the term's TermStore. Throws Error.
void write_record(Store& store, Term term, std::string_view text);
/// Writes the first record of `term`, with the step of the last master's status, and removes those
/// of earlier terms. Throws Error.
void begin_records(Store& store, Term term, MasterRecord record);

/// The record that a new run of the job starts from. Its counters go on. The placement stays only
/// if `holders_may_survive`: that is, if its replicas belong to other supervisors than the
/// master's.
MasterRecord for_new_run(const MasterRecord& last, bool holders_may_survive);

std::string to_json(const EvalHistory& eval_history);
/// Parses a manifest's `eval_history`, which may be empty. Throws InputError.
EvalHistory eval_history_from_json(std::string_view text);

}  // namespace holdfast
