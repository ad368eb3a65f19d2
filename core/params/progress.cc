#include "core/params/progress.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "core/base/text.h"

namespace holdfast {
namespace {

void count_idle_steps(Progress& progress, std::span<const SliceReport> slices,
                      std::size_t tensors) {
  double weight = 0;
  for (const SliceReport& slice : slices) weight += slice.weight;
  for (std::uint32_t tensor = 0; tensor < tensors; ++tensor) {
    const auto uses_it = [&](const SliceReport& slice) {
      return slice.examples > 0 && !std::ranges::binary_search(slice.unused, tensor);
    };
    if (weight > 0 && std::ranges::any_of(slices, uses_it)) continue;
    progress.idle_steps.resize(tensors);
    ++progress.idle_steps[tensor];
  }
}

void take_group_values(Progress& progress, std::span<const SliceReport> slices) {
  const auto first = std::ranges::find_if(
      slices, [](const SliceReport& slice) { return slice.examples > 0 && !slice.groups.empty(); });
  if (first != slices.end()) progress.groups = first->groups;
}

}  // namespace

Step updates_of(const Progress& progress, std::size_t tensor) {
  return progress.step - (progress.idle_steps.empty() ? 0 : progress.idle_steps.at(tensor));
}

void copy_without_cursors(const Progress& from, Progress& to) {
  // This stops compiling if Progress gets a member.
  const auto& [step, epoch, examples, batch_size, cursors, loss, weight, skipped, damaged_in_epoch,
               counters, gradient_norm, idle_steps, groups] = from;
  std::tie(to.step, to.epoch, to.examples, to.batch_size, to.loss, to.weight, to.skipped,
           to.damaged_in_epoch, to.counters, to.gradient_norm, to.idle_steps, to.groups) =
      std::tie(step, epoch, examples, batch_size, loss, weight, skipped, damaged_in_epoch, counters,
               gradient_norm, idle_steps, groups);
}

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

void advance(Progress& progress, std::span<const SliceReport> slices, const TrainSpec& train,
             const ParameterLayout& layout) {
  ++progress.step;
  if (!layout.torch_groups.empty() || layout.provided_optimizer) {
    count_idle_steps(progress, slices, layout.tensors.size());
    take_group_values(progress, slices);
  }
  for (const SliceReport& slice : slices) {
    progress.cursors[index_of(slice.request.lane)] = slice.next;
    progress.examples += slice.examples;
    progress.loss += slice.loss;
    progress.weight += slice.weight;
    progress.skipped += slice.omitted.total();
    progress.damaged_in_epoch += slice.omitted.damaged;
    add_to(progress.counters, slice.omitted.counters);
  }
  if (std::ranges::all_of(progress.cursors, &Cursor::dry)) {
    ++progress.epoch;
    progress.damaged_in_epoch = 0;
    progress.cursors.clear();
    adopt_batching(progress, train);
  }
}

bool is_finished(Step step, std::uint64_t epoch, const TrainSpec& train) {
  const std::optional<std::uint64_t> epochs = epoch_limit(train);
  return (epochs && epoch >= *epochs) || (train.max_steps && step >= *train.max_steps);
}

SliceRequest next_request(const Progress& progress, LaneId lane) {
  const auto lanes = static_cast<std::uint32_t>(progress.cursors.size());
  const std::uint32_t share =
      (progress.batch_size / lanes) + (index_of(lane) < progress.batch_size % lanes ? 1 : 0);
  return {
      .lane = lane, .lanes = lanes, .examples = share, .from = progress.cursors[index_of(lane)]};
}

std::string too_much_damage(const DataSpec& data, const std::string& damage) {
  if (data.max_bad_records == 0) return damage + " (data.max_bad_records would skip such records)";
  return fmt::format("more than {} in one epoch (data.max_bad_records); the last is {}",
                     counted(data.max_bad_records, "damaged record"), damage);
}

}  // namespace holdfast
