#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/params/progress.h"

namespace holdfast {

/// One worker's lanes. It is told of no others, so that its messages do not grow with the cluster.
struct HeldLanes {
  /// How many lanes were assigned to all workers. If an epoch has more, the assignment repeats.
  std::uint32_t dealt = 0;
  /// Rising, and below `dealt`.
  std::vector<LaneId> own;

  /// Visits the worker's lanes in an epoch of `lanes`, in rising order.
  template <class Visitor>
  void for_each(std::size_t lanes, const Visitor& visit) const {
    for (std::size_t first = 0; dealt > 0 && first < lanes; first += dealt) {
      for (const LaneId lane : own) {
        if (first + index_of(lane) < lanes) visit(lane_at(first + index_of(lane)));
      }
    }
  }

  /// Makes `requests` what these lanes give to the update after `progress`.
  void list_requests(const Progress& progress, std::vector<SliceRequest>& requests) const {
    requests.clear();
    for_each(progress.cursors.size(),
             [&](LaneId lane) { requests.push_back(next_request(progress, lane)); });
  }

  bool operator==(const HeldLanes&) const = default;
};

}  // namespace holdfast
