#include "core/params/progress.h"

#include <algorithm>

namespace holdfast {

Progress initial_progress(const TrainSpec& train) {
  Progress progress;
  adopt_batching(progress, train);
  return progress;
}

void adopt_batching(Progress& progress, const TrainSpec& train) {
  const Cursor start{.epoch = progress.epoch};
  if (std::ranges::all_of(progress.cursors, [&](const Cursor& at) { return at == start; })) {
    progress.batch_size = train.batch_size;
    progress.cursors.assign(train.slices, start);
  }
}

void advance(Progress& progress, std::span<const SliceReport> slices, const TrainSpec& train) {
  ++progress.step;
  for (const SliceReport& slice : slices) {
    progress.cursors[index_of(slice.request.lane)] = slice.next;
    progress.examples += slice.examples;
    progress.loss += slice.loss;
    progress.weight += slice.weight;
    progress.skipped += slice.omitted.total();
    progress.damaged_in_epoch += slice.omitted.damaged;
    progress.boxes_without_area += slice.omitted.boxes_without_area;
    progress.images_without_boxes += slice.omitted.images_without_boxes;
  }
  if (std::ranges::all_of(progress.cursors, &Cursor::dry)) {
    ++progress.epoch;
    progress.damaged_in_epoch = 0;
    progress.cursors.clear();
    adopt_batching(progress, train);
  }
}

bool is_finished(Step step, std::uint64_t epoch, const TrainSpec& train) {
  return (train.epochs && epoch >= *train.epochs) || (train.max_steps && step >= *train.max_steps);
}

SliceRequest next_request(const Progress& progress, LaneId lane) {
  const auto lanes = static_cast<std::uint32_t>(progress.cursors.size());
  const std::uint32_t share =
      (progress.batch_size / lanes) + (index_of(lane) < progress.batch_size % lanes ? 1 : 0);
  return {
      .lane = lane, .lanes = lanes, .examples = share, .from = progress.cursors[index_of(lane)]};
}

}  // namespace holdfast
