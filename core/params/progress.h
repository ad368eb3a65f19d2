#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/base/cursor.h"
#include "core/base/ids.h"
#include "core/base/omissions.h"
#include "core/job/job.h"
#include "core/params/layout.h"

namespace holdfast {

/// What every slice, even an empty one, tells every server.
struct SliceReport {
  SliceRequest request;
  Cursor next;
  std::uint32_t examples = 0;
  double loss = 0;
  double weight = 0;
  Omissions omitted;
  /// Names the slice's last damaged record.
  std::string damage;
  /// Why the model's code failed on this slice. It ends the job only if the slice is committed,
  /// since a late worker may have computed with weights that were being overwritten.
  std::string failure;
  /// By TorchGroup, its values for the version that the slice was computed at. Empty for a slice
  /// without examples.
  std::vector<GroupValues> groups;
  /// The indices, ascending, of the layout's tensors that got no gradient from this slice.
  std::vector<std::uint32_t> unused;
};

/// How far training has come. It is committed together with the weights, and every shard derives
/// the same value from the same reports.
struct Progress {
  Step step = 0;
  std::uint64_t epoch = 0;
  std::uint64_t examples = 0;
  /// The batch size of this epoch. After a resume, it and the number of cursors may differ from the
  /// job's.
  std::uint32_t batch_size = 0;
  /// By lane.
  std::vector<Cursor> cursors;
  /// Running totals: the mean loss between two steps is the ratio of their differences.
  double loss = 0;
  double weight = 0;
  /// Records that gave no example, in all epochs.
  std::uint64_t skipped = 0;
  std::uint64_t damaged_in_epoch = 0;
  /// Totals over all epochs.
  Counters counters{};
  /// With `optimizer.clip_norm`, the norm of the summed gradient that made this version, for a
  /// shard that has yet to make it. Checkpoints leave it out, since they hold every shard.
  double gradient_norm = 0;
  /// By tensor, the updates that passed it over because no slice used it. Empty if there were none.
  std::vector<Step> idle_steps;
  /// By TorchGroup, its values in the last update that had any. Checkpoints do not store them.
  std::vector<GroupValues> groups;
};

/// How many updates have changed the layout's tensor of this index.
Step updates_of(const Progress& progress, std::size_t tensor);

/// Leaves `to.cursors` as they are, so its time does not grow with the lanes.
void copy_without_cursors(const Progress& from, Progress& to);

/// The progress of a job that has not begun.
Progress initial_progress(const TrainSpec& train);

/// Takes up the job's slices and batch size, if no example of the epoch has been used yet.
void adopt_batching(Progress& progress, const TrainSpec& train);

/// Counts one update, made of `slices`. The next epoch begins when every lane is dry. If the layout
/// has torch groups or a provided optimizer, the update passes over a tensor that every slice with
/// examples left unused, and over all tensors if the slices weigh nothing.
void advance(Progress& progress, std::span<const SliceReport> slices, const TrainSpec& train,
             const ParameterLayout& layout);

bool is_finished(Step step, std::uint64_t epoch, const TrainSpec& train);

/// Asks `lane` for its share of the next batch.
SliceRequest next_request(const Progress& progress, LaneId lane);

/// Says that `damage` was one too many for `data.max_bad_records`.
std::string too_much_damage(const DataSpec& data, const std::string& damage);

}  // namespace holdfast
