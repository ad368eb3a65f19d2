#include "data/lanes/slice_builder.h"

#include "core/base/error.h"

namespace holdfast {

void SliceBuilder::begin(const SliceRequest& request, Batch& batch) {
  expect(index_of(request.lane) < request.lanes, "a request names one of its lanes");
  entries_.clear(batch);
  const Cursor& at = request.from;
  if (at.window == 0 && at.taken == 0 && !at.dry) damaged_[request.lane] = 0;
}

void SliceBuilder::omit(const SliceRequest& request, EntryKind kind, Batch& batch) {
  batch.gaps.push_back(static_cast<std::uint32_t>(batch.size));
  if (kind == EntryKind::missing) {
    ++batch.omitted.missing;
    return;
  }
  batch.damage = entries_.damage();
  ++batch.omitted.damaged;
  // In training a slice may be read twice, so there the servers add up the epoch's damage.
  const std::uint64_t seen =
      split_ == Split::train ? batch.omitted.damaged : ++damaged_[request.lane];
  if (seen > data_.max_bad_records) throw InputError(too_much_damage(data_, batch.damage));
}

}  // namespace holdfast
