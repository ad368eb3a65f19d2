#include "collectives/all_reduce.h"

#include <algorithm>
#include <utility>

namespace holdfast {
namespace {

/// NCCL moves a bucket of the usual size in less time than a round's messages take.
constexpr std::size_t kNcclBucketFactor = 8;

}  // namespace

AllReduce::AllReduce(const Runtime& runtime, Exchange& exchange, Blocks blocks,
                     GradientCoding coding, Receivers receivers, Duration timeout)
    : runtime_(runtime),
      exchange_(exchange),
      blocks_(blocks),
      coding_(std::move(coding)),
      receivers_(receivers),
      timeout_(timeout),
      tree_(coding_) {}

void AllReduce::open(Subtree subtree, std::size_t own_lanes, std::shared_ptr<Buffer> sum) {
  subtree_ = subtree;
  own_lanes_ = own_lanes;
  sum_ = std::move(sum);
  const std::size_t factor = exchange_.roster().uses_nccl ? kNcclBucketFactor : 1;
  buckets_ = exchange_.members() == 1 ? 1 : blocks_.pieces(Pieces::kMost, factor);
  buckets_left_ = buckets_;
  stage_ = Stage::waiting;
}

void AllReduce::close() {
  sum_.reset();
  offers_.clear();
  tree_.reset(0);
  terms_.clear();
}

void AllReduce::offer(std::span<const SliceReport> slices, GradientEnd gradient) {
  if (offers_.empty() || offers_.back().end.offset == 0) offers_.emplace_back();
  offers_.back().slices.assign(slices.begin(), slices.end());
  offers_.back().end = std::move(gradient);
}

bool AllReduce::advance() {
  while (buckets_left_ > 0) {
    if (exchange_.poll() != RoundState::over) return false;
    switch (stage_) {
      case Stage::waiting:
        if (!is_bucket_final()) return false;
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
        if (is_receiver(exchange_.rank())) collect();
        stage_ = Stage::waiting;
        --buckets_left_;
        break;
    }
  }
  return true;
}

std::optional<std::size_t> AllReduce::summed_from() const {
  if (!is_open() || buckets_left_ == buckets_) return std::nullopt;
  return blocks_.range_of(shard_at(buckets_left_), buckets_).offset;
}

bool AllReduce::takes_one_round() const {
  return receivers_ == Receivers::all && buckets_ == 1 && exchange_.members() <= 2;
}

FloatRange AllReduce::bucket() const {
  return blocks_.range_of(shard_at(buckets_left_ - 1), buckets_);
}

FloatRange AllReduce::part_of(std::size_t member) const {
  if (takes_one_round()) return bucket();
  const Blocks blocks{.floats = bucket().count, .block_floats = blocks_.block_floats};
  const FloatRange part = blocks.range_of(shard_at(member), exchange_.members());
  return {.offset = bucket().offset + part.offset, .count = part.count};
}

Payload AllReduce::coded(const std::shared_ptr<Buffer>& buffer, FloatRange range) const {
  if (!buffer || range.count == 0) return {};
  return {buffer, coding_.floats_for(range.offset), coding_.floats_for(range.count)};
}

std::span<float> AllReduce::sum_of(FloatRange range) {
  return sum_->values().subspan(coding_.floats_for(range.offset), coding_.floats_for(range.count));
}

bool AllReduce::is_bucket_final() const {
  std::size_t lanes = 0;
  for (const Offer& offer : offers_) {
    if (offer.end.offset <= bucket().offset) lanes += offer.slices.size();
  }
  return lanes == own_lanes_;
}

void AllReduce::scatter() {
  Round round(exchange_.members());
  for (const auto& [slices, end] : offers_) {
    coding_.math().follow(end.fence);
    for (std::size_t member = 0; member < round.size(); ++member) {
      round[member].push_back({{.slices = slices}, coded(end.gradient, part_of(member))});
    }
  }
  exchange_.begin(std::move(round), runtime_.now() + timeout_);
}

void AllReduce::list_terms() {
  terms_.clear();
  std::size_t lanes = 0;
  for (std::size_t member = 0; member < exchange_.members(); ++member) {
    for (const auto& [label, values] : exchange_.from(member)) {
      if (!label.slices.empty()) terms_.push_back({{.slices = label.slices}, values});
      lanes += label.slices.size();
    }
  }
  expect(lanes == subtree_.count, "the members hold every lane once");
}

void AllReduce::add_up() {
  tree_.reset(subtree_.count, subtree_.first);
  TableSums no_rows;
  for (const auto& [label, values] : terms_) tree_.insert(label.slices, Pieces(values), no_rows);
  expect(!tree_.first_missing(), "the members hold every lane");
  const std::span<const SliceReport> slices = tree_.slices();
  terms_.assign(1, {{.slices = {slices.begin(), slices.end()}}, Payload::whole(sum_)});

  // If every slice is empty the sum stays as it was, and nothing reads it.
  const FloatRange part = part_of(exchange_.rank());
  const std::size_t run = blocks_.run_floats(coding_.math());
  for (std::size_t done = 0; done < part.count; done += run) {
    const auto sum = tree_.sum(done, std::min(run, part.count - done));
    coding_.encode(sum, sum_of({.offset = part.offset + done, .count = sum.size()}));
  }
  tree_.reset(0);
}

void AllReduce::spread() {
  Round round(exchange_.members());
  for (std::size_t member = 0; member < round.size(); ++member) {
    if (!is_receiver(member)) continue;
    round[member].push_back({.values = coded(sum_, part_of(exchange_.rank()))});
  }
  exchange_.begin(std::move(round), runtime_.now() + timeout_);
}

void AllReduce::collect() {
  for (std::size_t member = 0; member < exchange_.members(); ++member) {
    if (member == exchange_.rank()) continue;
    const std::span<const float> theirs = exchange_.from(member).front().values.values();
    const std::span<float> place = sum_of(part_of(member));
    expect(theirs.size() == place.size(), "a member's sum fills its part");
    coding_.math().copy(theirs, place);
  }
}

}  // namespace holdfast
