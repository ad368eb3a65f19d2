#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "checkpoint/manifest.h"
#include "fault/record.h"
#include "launch/supervisor/contact.h"

// How a chief takes up a model directory: it looks first, and writes only when nothing speaks
// against the run. The caller holds the directory's lock.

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

/// Makes the directory this run's. `has_remote_holders` says that replicas outside the chief may
/// hold all the state. Throws Error.
void begin_run(Store& store, const Recipe& recipe, const Provider& provider,
               const DirectoryState& state, const Contact& contact, bool has_remote_holders,
               double unix_time);

/// The result of a run that has done all that `job` asks for, and whose export is still there. It
/// has no scores, since only the chief can tell whether they are of this job's evaluation data.
std::optional<Result> finished_result(const Store& store, const Job& job);

}  // namespace holdfast
