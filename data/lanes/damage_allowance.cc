#include "data/lanes/damage_allowance.h"

#include <utility>

#include "core/base/error.h"

namespace holdfast {

void DamageAllowance::begin(const SliceRequest& request) {
  const Cursor& at = request.from;
  if (at.window == 0 && at.taken == 0 && !at.dry) damaged_[request.lane] = 0;
}

void DamageAllowance::skip(const SliceRequest& request, std::string damage, Batch& batch) {
  batch.gaps.push_back(static_cast<std::uint32_t>(batch.size));
  batch.damage = std::move(damage);
  ++batch.omitted.damaged;
  // In training a slice may be read twice, so there the servers add up the epoch's.
  const std::uint64_t seen =
      split_ == Split::train ? batch.omitted.damaged : ++damaged_[request.lane];
  if (seen > data_.max_bad_records) throw InputError(too_much_damage(data_, batch.damage));
}

}  // namespace holdfast
