#include "allreduce/reduction.h"

#include <algorithm>

#include "base/copy.h"

namespace holdfast {

GroupReduction::GroupReduction(const Charter& charter, Rounds& rounds)
    : rounds_(rounds),
      blocks_(charter.blocks),
      coding_(charter.job.cluster.compression),
      buckets_(std::clamp<std::size_t>(
          blocks_.floats / std::max(blocks_.piece_floats, blocks_.block_floats), 1, Pieces::kMost)),
      tree_(coding_) {}

void GroupReduction::open(std::size_t lanes, std::size_t own_lanes, std::shared_ptr<Buffer> sum) {
  lanes_ = lanes;
  own_lanes_ = own_lanes;
  sum_ = std::move(sum);
  buckets_left_ = buckets_;
  stage_ = Stage::waiting;
}

void GroupReduction::close() {
  sum_.reset();
  offers_.clear();
  tree_.reset(0);
  terms_.clear();
}

void GroupReduction::offer(std::span<const SliceReport> slices, GradientEnd gradient) {
  if (offers_.empty() || offers_.back().end.offset == 0) offers_.emplace_back();
  offers_.back().slices.assign(slices.begin(), slices.end());
  offers_.back().end = std::move(gradient);
}

bool GroupReduction::advance() {
  while (buckets_left_ > 0) {
    if (stage_ == Stage::waiting ? !is_bucket_final() : !rounds_.is_over()) return false;
    switch (stage_) {
      case Stage::waiting:
        scatter();
        stage_ = Stage::scattering;
        break;
      case Stage::scattering:
        list_terms();
        if (takes_one_round()) {
          buckets_left_ = 0;
          break;
        }
        add_up();
        spread();
        stage_ = Stage::gathering;
        break;
      case Stage::gathering:
        collect();
        stage_ = Stage::waiting;
        --buckets_left_;
        break;
    }
  }
  return true;
}

FloatRange GroupReduction::bucket() const {
  return blocks_.range_of(shard_at(buckets_left_ - 1), buckets_);
}

FloatRange GroupReduction::part_of(std::size_t member) const {
  if (takes_one_round()) return bucket();
  const Blocks blocks{.floats = bucket().count, .block_floats = blocks_.block_floats};
  const FloatRange part = blocks.range_of(shard_at(member), rounds_.members());
  return {.offset = bucket().offset + part.offset, .count = part.count};
}

Payload GroupReduction::coded(const std::shared_ptr<Buffer>& buffer, FloatRange range) const {
  if (!buffer || range.count == 0) return {};
  return {buffer, coding_.floats_for(range.offset), coding_.floats_for(range.count)};
}

std::span<float> GroupReduction::sum_of(FloatRange range) {
  return sum_->values().subspan(coding_.floats_for(range.offset), coding_.floats_for(range.count));
}

bool GroupReduction::is_bucket_final() const {
  std::size_t lanes = 0;
  for (const Offer& offer : offers_) {
    if (offer.end.offset <= bucket().offset) lanes += offer.slices.size();
  }
  return lanes == own_lanes_;
}

void GroupReduction::scatter() {
  for (std::size_t member = 0; member < rounds_.members(); ++member) {
    for (const Offer& offer : offers_) {
      rounds_.add(member, coded(offer.end.gradient, part_of(member))).slices = offer.slices;
    }
  }
  rounds_.begin();
}

void GroupReduction::list_terms() {
  terms_.clear();
  std::size_t lanes = 0;
  for (std::size_t member = 0; member < rounds_.members(); ++member) {
    for (const auto& [share, payload] : rounds_.from(member)) {
      if (!share.slices.empty()) terms_.push_back({share.slices, payload});
      lanes += share.slices.size();
    }
  }
  expect(lanes == lanes_, "a group holds every lane once");
}

void GroupReduction::add_up() {
  tree_.reset(lanes_);
  TableSums no_rows;
  for (const auto& [slices, sum] : terms_) tree_.insert(slices, Pieces(sum), no_rows);
  terms_.assign(1, {tree_.slices(), Payload::whole(sum_)});
  expect(!tree_.first_missing(), "a group holds every lane");

  // If every slice is empty the sum stays as it was, and the update does not read it.
  const FloatRange part = part_of(rounds_.rank());
  for (std::size_t done = 0; done < part.count; done += blocks_.block_floats) {
    const auto sum = tree_.sum(done, std::min(blocks_.block_floats, part.count - done));
    coding_.encode(sum, sum_of({.offset = part.offset + done, .count = sum.size()}));
  }
}

void GroupReduction::spread() {
  for (std::size_t member = 0; member < rounds_.members(); ++member) {
    rounds_.add(member, coded(sum_, part_of(rounds_.rank())));
  }
  rounds_.begin();
}

void GroupReduction::collect() {
  for (std::size_t member = 0; member < rounds_.members(); ++member) {
    if (member == rounds_.rank()) continue;
    const std::span<const float> theirs = rounds_.from(member).front().payload.values();
    const std::span<float> place = sum_of(part_of(member));
    expect(theirs.size() == place.size(), "a member's sum fills its part");
    copy_floats(theirs, place);
  }
}

}  // namespace holdfast
