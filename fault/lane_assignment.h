#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "core/protocol/plan.h"

namespace holdfast {

/// Who holds which lane. Only the master knows it whole.
class Deal {
 public:
  Deal() = default;
  explicit Deal(std::vector<Incarnation> owners) : owners_(std::move(owners)) {
    for (std::size_t lane = 0; lane < owners_.size(); ++lane) {
      hands_[owners_[lane]].push_back(lane_at(lane));
    }
  }

  /// The worker that holds each lane, or none. If an epoch has more lanes, the list repeats.
  const std::vector<Incarnation>& owners() const { return owners_; }
  /// The same, by owner.
  const std::map<Incarnation, std::vector<LaneId>>& hands() const { return hands_; }

  Incarnation owner_of(LaneId lane) const {
    return owners_.empty() ? Incarnation::none : owners_[index_of(lane) % owners_.size()];
  }
  std::span<const LaneId> lanes_of(Incarnation worker) const {
    const auto hand = hands_.find(worker);
    return hand == hands_.end() ? std::span<const LaneId>() : hand->second;
  }
  bool has_unheld_lanes() const { return hands_.contains(Incarnation::none); }

 private:
  std::vector<Incarnation> owners_;
  std::map<Incarnation, std::vector<LaneId>> hands_;
};

}  // namespace holdfast
