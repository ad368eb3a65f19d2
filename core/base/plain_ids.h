#pragma once

#include <cstdint>

#include "core/base/rows.h"

// Plain ids such as 1, 2, 3 would all fall on one server, and crowd its index. They are spread by
// SplitMix64's finalizer, which is a bijection, so no two ever share a row. Checkpoints and the
// order of exports depend on it, so it may never change.

namespace holdfast {

constexpr RowId row_id_of(std::int64_t plain) {
  auto x = static_cast<RowId>(plain);
  x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27U)) * 0x94D049BB133111EB;
  return x ^ (x >> 31U);
}

/// The inverse of `row_id_of`.
constexpr std::int64_t plain_id_of(RowId id) {
  id = (id ^ (id >> 31U) ^ (id >> 62U)) * 0x319642B2D24D8EC3;
  id = (id ^ (id >> 27U) ^ (id >> 54U)) * 0x96DE1B173F119089;
  return static_cast<std::int64_t>(id ^ (id >> 30U) ^ (id >> 60U));
}

static_assert(plain_id_of(row_id_of(-1)) == -1 && plain_id_of(row_id_of(1)) == 1);

}  // namespace holdfast
