#include "worker/slice_input.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/params/row_run.h"

namespace holdfast {

void SliceInput::read(std::size_t slot, SliceReport& slice) {
  if (slot >= lookups_.size()) lookups_.resize(slot + 1);
  if (!slice.request.from.dry) return computer_.read(slot, slice, lookups_[slot]);
  slice.next = slice.request.from;
  lookups_[slot].resize(tables_.size());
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

// Each shard has a run of each list of ids, and its answer is those runs' rows, end to end.
void SliceInput::take_rows(std::span<const Payload> shards, std::size_t slices) {
  for (std::size_t shard = 0; shard < shards.size(); ++shard) {
    const IdRange range = IdRange::of(shard_at(shard), shards.size());
    std::span<const float> rest = shards[shard].values();
    for (std::vector<Lookup>& lookups : std::span(lookups_).first(slices)) {
      for (std::size_t table = 0; table < tables_.size(); ++table) {
        const std::vector<RowId>& ids = lookups[table].gradient.ids;
        const std::span<const RowId> run = range.within(ids);
        const std::size_t width = tables_[table].width;
        const std::size_t floats = run.size() * width;
        const auto first = static_cast<std::size_t>(run.data() - ids.data());
        expect(floats <= rest.size(), "a shard answers for every id");
        std::copy_n(rest.data(), floats, lookups[table].rows.data() + (first * width));
        rest = rest.subspan(floats);
      }
    }
  }
}

SliceInput::Ready SliceInput::prepare(std::size_t index, SliceReport& slice) {
  if (!tables_.empty()) return {.slot = index, .lookups = lookups_[index]};
  const Instant began = clock_();
  read(0, slice);
  reading_time_ += clock_() - began;
  return {};
}

}  // namespace holdfast
