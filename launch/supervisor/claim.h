#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include <span>
#include "checkpoint/manifest.h"
#include "core/storage/lease.h"
#include "fault/record.h"
#include "launch/supervisor/run_info.h"

// How a chief takes up a model directory: it looks first, and writes only when nothing speaks
// against the run. The caller holds the directory's lease.

namespace holdfast {

/// What earlier runs have left.
struct DirectoryState {
  /// Set if earlier runs have done all that the job asks for.
  std::optional<Result> finished;
  /// The scores of `finished` are not those that the job now asks for.
  bool has_other_scores = false;
  /// The checkpoint to start from.
  Progress origin;
  std::optional<Step> from_step;
  /// `from_step` is set, and no earlier attempt at this run has applied it.
  bool goes_back = false;
  std::set<Step> damaged;
  std::vector<std::string> warnings;
  MasterRecord record;
  /// The last run never ended, so its other hosts may still be at work.
  bool was_cut_off = false;
};

/// How closely a checkpoint is looked at. The servers verify the contents anyway, and side by side.
enum class Verify : std::uint8_t { sizes, contents };

/// Writes nothing. Throws InputError if `recipe` cannot go on from what is there.
/// `train_examples` may be an estimate, and is 0 if there is none.
DirectoryState inspect_directory(const Store& store, const Recipe& recipe, const Provider& provider,
                                 std::optional<Step> from_step, std::uint64_t train_examples = 0,
                                 Verify verify = Verify::sizes);

/// Makes the directory this run's. `store` is the TermStore of `term`. `has_remote_holders` says
/// that replicas outside the chief may hold all the state. Throws Error.
void begin_run(Store& store, Term term, const Recipe& recipe, const Provider& provider,
               const DirectoryState& state, const RunInfo& run, bool has_remote_holders,
               double unix_time);

/// Whether a chief that starts `own` of the job's replicas leaves any that hold state to others.
bool leaves_state_to_others(const Recipe& recipe, std::span<const ReplicaName> own,
                            ReplicaCounts all);

/// The result of this very job if that has failed while its chief was away. Only the first call
/// returns it, so that the next run resumes. Throws Error.
std::optional<Result> take_missed_failure(Store& store, const Recipe& recipe);

/// Whether the chief of the job with this digest should join the live holder of `lease`, which has
/// taken over from it, instead of beginning a run. Throws Error.
bool should_rejoin(const Store& store, const Lease& lease, std::uint64_t job_digest,
                   std::optional<Step> from_step);

/// The term with which to begin a run after `last`, the newest lease; nothing if that is no longer
/// the newest. Throws Error.
std::optional<Term> term_after(const Store& store, const std::optional<Lease>& last);

/// The result of a run that has done all that `job` asks for, and whose export is still there. It
/// has no scores, since only the chief can tell whether they are of this job's evaluation data.
std::optional<Result> finished_result(const Store& store, const Job& job);

}  // namespace holdfast
