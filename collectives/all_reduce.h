#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "collectives/exchange.h"
#include "core/params/blocks.h"
#include "core/params/tree.h"

namespace holdfast {

/// The part of a gradient that the backward pass has finished.
struct GradientEnd {
  /// The whole flat vector, in the job's GradientCoding; null if every slice is empty.
  std::shared_ptr<Buffer> gradient;
  /// The first value that is final, as of `fence`.
  std::size_t offset = 0;
  Fence fence = Fence::none;
};

/// Sums one step's dense gradient over the members of an exchange, bucket by bucket from its end,
/// as the backward pass finishes them. For the node's thread.
///
/// A bucket takes two rounds. In the first, each member gets its part of everyone's subtrees and
/// adds them along the tree, as a server would. In the second it sends that sum on. If all need the
/// sum of one bucket and there are no more than two, the first will do: each takes the whole
/// subtrees, and leaves the adding to its update. With one subtree each, that is the same traffic.
class AllReduce {
 public:
  enum class Receivers : std::uint8_t { all, first };

  /// `exchange` must outlive it, and have its blocks in the memory of `coding`. `timeout` is the
  /// longest wait for a round.
  AllReduce(const Runtime& runtime, Exchange& exchange, Blocks blocks, GradientCoding coding,
            Receivers receivers, Duration timeout);

  /// Starts on the slices of `subtree`, of which this member computes `own_lanes`. They will be
  /// added up in `sum`, which has room for the whole coded gradient. The last round must be over.
  void open(Subtree subtree, std::size_t own_lanes, std::shared_ptr<Buffer> sum);
  /// Forgets the step.
  void close();
  bool is_open() const { return sum_ != nullptr; }

  /// Takes one of this member's subtrees. It comes again as its gradient grows, and last of all
  /// from offset 0 with its slices' reports.
  void offer(std::span<const SliceReport> slices, GradientEnd gradient);
  /// Does the rounds that have become possible. True once the last round is over.
  bool advance();

  /// For a receiver, once `advance` is true: subtrees that cover every lane once, with their slices
  /// in their labels.
  std::span<const ExchangeBlock> terms() const { return terms_; }
  /// For the only receiver: the first value of `sum` that is final, if any is.
  std::optional<std::size_t> summed_from() const;

 private:
  enum class Stage : std::uint8_t { waiting, scattering, gathering };
  struct Offer {
    std::vector<SliceReport> slices;
    GradientEnd end;
  };

  bool takes_one_round() const;
  bool is_receiver(std::size_t member) const { return receivers_ == Receivers::all || member == 0; }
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

  const Runtime& runtime_;
  Exchange& exchange_;
  Blocks blocks_;
  GradientCoding coding_;
  Receivers receivers_;
  Duration timeout_;

  Subtree subtree_;
  std::size_t own_lanes_ = 0;
  std::shared_ptr<Buffer> sum_;
  std::vector<Offer> offers_;
  std::size_t buckets_ = 1;
  /// Includes the bucket under way.
  std::size_t buckets_left_ = 0;
  Stage stage_ = Stage::waiting;
  GradientTree tree_;
  std::vector<ExchangeBlock> terms_;
};

}  // namespace holdfast
