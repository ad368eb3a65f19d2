#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "core/protocol/plan.h"

namespace holdfast {

/// Who holds which lane. Only the master knows it whole.
class LaneAssignment {
 public:
  LaneAssignment() = default;
  explicit LaneAssignment(std::vector<Incarnation> owners) : owners_(std::move(owners)) {
    for (std::size_t lane = 0; lane < owners_.size(); ++lane) {
      by_owner_[owners_[lane]].push_back(lane_at(lane));
    }
  }

  /// The worker that holds each lane, or none. If an epoch has more lanes, the list repeats.
  const std::vector<Incarnation>& owners() const { return owners_; }
  /// Each worker's lanes.
  const std::map<Incarnation, std::vector<LaneId>>& by_owner() const { return by_owner_; }

  Incarnation owner_of(LaneId lane) const {
    return owners_.empty() ? Incarnation::none : owners_[index_of(lane) % owners_.size()];
  }
  std::span<const LaneId> lanes_of(Incarnation worker) const {
    const auto entry = by_owner_.find(worker);
    return entry == by_owner_.end() ? std::span<const LaneId>() : entry->second;
  }
  bool has_unheld_lanes() const { return by_owner_.contains(Incarnation::none); }

 private:
  std::vector<Incarnation> owners_;
  std::map<Incarnation, std::vector<LaneId>> by_owner_;
};

}  // namespace holdfast
