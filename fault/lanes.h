#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/base/ids.h"

namespace holdfast {

/// Who holds each of `lanes`, given who held them `before`.
///
/// Opening a lane costs time, so after a loss only the lost worker's lanes move, to the workers
/// with the fewest. When a newcomer can relieve someone, all lanes are assigned afresh in even
/// runs, which lets each worker add whole subtrees. Workers beyond the number of lanes get none.
std::vector<Incarnation> deal_lanes(std::span<const Incarnation> before, std::size_t lanes,
                                    std::span<const Incarnation> workers);

}  // namespace holdfast
