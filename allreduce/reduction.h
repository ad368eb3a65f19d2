#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "allreduce/rounds.h"
#include "params/tree.h"
#include "worker/engine.h"

namespace holdfast {

struct SummedSubtree {
  std::span<const SliceReport> slices;
  Payload sum;
};

/// Sums one step's dense gradient over a group, bucket by bucket from its end, as the backward pass
/// finishes them.
///
/// A bucket takes two rounds. In the first, each member gets its part of everyone's subtrees and
/// adds them along the tree, as a server would. In the second it sends that sum to all. Two members
/// with one bucket need only the first: each takes the whole subtrees, and leaves the adding to its
/// update. With one subtree each, that is the same traffic.
class GroupReduction {
 public:
  /// `rounds` must outlive it.
  GroupReduction(const Charter& charter, Rounds& rounds);

  /// Starts on a step of `lanes` slices, of which this member computes `own_lanes`. It will be
  /// added up in `sum`, which has room for the whole coded gradient.
  void open(std::size_t lanes, std::size_t own_lanes, std::shared_ptr<Buffer> sum);
  /// Forgets the step.
  void close();
  bool is_open() const { return sum_ != nullptr; }

  /// Takes one of this member's subtrees. It comes again as its gradient grows, and last of all
  /// from offset 0 with its slices' reports. The gradient is null if the slices are empty.
  void offer(std::span<const SliceReport> slices, GradientEnd gradient);

  /// Does the rounds that have become possible. True once the sum is whole.
  bool advance();
  /// For a whole sum: subtrees that cover every lane once.
  std::span<const SummedSubtree> terms() const { return terms_; }

 private:
  enum class Stage : std::uint8_t { waiting, scattering, gathering };

  struct Offer {
    std::vector<SliceReport> slices;
    GradientEnd end;
  };

  bool takes_one_round() const { return buckets_ == 1 && rounds_.members() == 2; }
  FloatRange bucket() const;
  /// The values of the bucket that `member` adds up.
  FloatRange part_of(std::size_t member) const;
  Payload coded(const std::shared_ptr<Buffer>& buffer, FloatRange range) const;
  std::span<float> sum_of(FloatRange range);

  bool is_bucket_final() const;
  void scatter();
  void list_terms();
  void add_up();
  void spread();
  void collect();

  Rounds& rounds_;
  Blocks blocks_;
  GradientCoding coding_;
  std::size_t buckets_;

  std::size_t lanes_ = 0;
  std::size_t own_lanes_ = 0;
  std::shared_ptr<Buffer> sum_;
  std::vector<Offer> offers_;
  /// Counting the one under way.
  std::size_t buckets_left_ = 0;
  Stage stage_ = Stage::waiting;
  GradientTree tree_;
  std::vector<SummedSubtree> terms_;
};

}  // namespace holdfast
