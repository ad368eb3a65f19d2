#include "worker/slice_input.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/params/row_run.h"

namespace holdfast {

SliceInput::SliceInput(SliceComputer& computer, std::span<const TableLayout> tables,
                       RowChannel& channel, Clock clock)
    : computer_(computer), tables_(tables), clock_(clock) {
  const auto pull = [this, &channel](std::vector<Lookup>& lookups) {
    copy_rows(tables_, channel.pull(lookups), {&lookups, 1});
  };
  reads_first_ = !tables.empty() && !computer.take_row_source(pull);
}

void SliceInput::read(std::size_t slot, SliceReport& slice) {
  if (slot >= lookups_.size()) lookups_.resize(slot + 1);
  lookups_[slot].resize(tables_.size());
  if (!slice.request.from.dry) return computer_.read(slot, slice, lookups_[slot]);
  slice.next = slice.request.from;
  for (Lookup& lookup : lookups_[slot]) lookup.gradient.ids.clear();
}

void SliceInput::read_all(std::vector<SliceReport>& slices) {
  if (std::ranges::equal(ahead_, slices, {}, &SliceReport::request, &SliceReport::request)) {
    slices = std::exchange(ahead_, {});
    return;
  }
  ahead_.clear();
  for (std::size_t slot = 0; slot < slices.size(); ++slot) read(slot, slices[slot]);
}

void SliceInput::read_ahead(std::vector<SliceReport> slices) {
  read_all(slices);
  ahead_ = std::move(slices);
}

SliceInput::Ready SliceInput::prepare(std::size_t index, SliceReport& slice) {
  if (reads_first_) return {.slot = index, .lookups = lookups_[index]};
  const Instant began = clock_();
  read(0, slice);
  reading_time_ += clock_() - began;
  return {.lookups = lookups_.front()};
}

}  // namespace holdfast
