#pragma once

#include <cstdint>

#include "core/base/ids.h"

namespace holdfast {

/// A place in a lane: all that a worker needs to take the lane over. `{.epoch = e}` is the start
/// of epoch `e`; only data/ knows what `window` and `taken` mean.
struct Cursor {
  std::uint64_t epoch = 0;
  std::uint64_t window = 0;
  std::uint64_t taken = 0;
  /// The lane has no example left in this epoch.
  bool dry = false;

  bool operator==(const Cursor&) const = default;
};

/// Names the examples of one slice. Equal requests give equal examples, whoever asks and whenever.
struct SliceRequest {
  LaneId lane{};
  /// How many lanes share this epoch.
  std::uint32_t lanes = 1;
  /// The most examples to take.
  std::uint32_t examples = 0;
  Cursor from;

  bool operator==(const SliceRequest&) const = default;
};

}  // namespace holdfast
