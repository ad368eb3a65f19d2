#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "data/dataset.h"

namespace holdfast {

/// Holds a Dataset's damaged records to `data.max_bad_records`. `data` must outlive it.
class DamageAllowance {
 public:
  DamageAllowance(const DataSpec& data, Split split) : data_(data), split_(split) {}

  /// Call it before reading each slice.
  void begin(const SliceRequest& request);
  /// Notes in `batch` that its next record is left out. Throws InputError if that is one too many.
  void skip(const SliceRequest& request, std::string damage, Batch& batch);

 private:
  const DataSpec& data_;
  Split split_;
  /// By lane, since its start.
  std::map<LaneId, std::uint64_t> damaged_;
};

}  // namespace holdfast
