#pragma once

#include <array>
#include <memory>
#include <vector>

#include "base/buffer.h"
#include "collectives/communicator.h"
#include "collectives/first_failure.h"

namespace holdfast {

/// The collectives, made of rounds in which every member sends one payload to every other. So a
/// member knows whom it waits for, sums have one order, and the traffic is that of a ring.
///
/// What is sent is a copy. A peer may read it late, when it thaws, and must not find it changed.
class PairwiseGroup : public Communicator {
 public:
  /// Each payload begins with this many floats that say which call it belongs to.
  static constexpr std::size_t kLabelFloats = 16;

  const Roster& roster() const final { return roster_; }
  void broadcast(std::span<float> values, GroupRank root, Instant deadline) final;
  void reduce_scatter(std::span<float> values, Instant deadline) final;
  void all_gather(std::span<float> values, Instant deadline) final;
  void all_reduce(std::span<float> values, Instant deadline) final;
  Runs exchange(Runs runs, Instant deadline) final;
  void abort(std::string_view why) final;

 protected:
  PairwiseGroup(Roster roster, Memory memory);

  /// One round. Both spans are by rank, and this member's own entries mean nothing. What is
  /// `received` lasts until the next round. Throws CollectiveError, soon, once `failure_` has one.
  virtual void swap(std::span<const Payload> sent, std::span<std::span<const float>> received,
                    Instant deadline) = 0;
  /// `failure_` has been set. Called on any thread, perhaps more than once.
  virtual void on_failure() {}

  /// Makes the round of an `exchange`, from runs that are each given in parts.
  void exchange_parts(std::span<const Runs> parts, Instant deadline);

  std::size_t self() const { return index_of(roster_.self); }
  /// The error of a round whose deadline passed while these members were awaited.
  CollectiveError timed_out(std::span<const GroupRank> awaited, std::string_view detail = {}) const;

  FirstFailure failure_;

 private:
  enum class Call : std::uint32_t { broadcast, reduce_scatter, all_gather, exchange };

  /// What all members' calls must agree in.
  struct Label {
    Call call = Call::exchange;
    GroupRank root{};
    std::uint64_t count = 0;

    bool operator==(const Label&) const = default;
    std::string describe() const;
  };

  /// Swaps `runs_` for what the others have sent.
  void round(const Label& label, Instant deadline) { round(label, whole_runs_, deadline); }
  void round(const Label& label, std::span<const Runs> parts, Instant deadline);
  void stage(const Label& label, std::span<const Runs> parts);
  void take_received(const Label& label);

  Roster roster_;
  Memory memory_;
  /// Rounds take turns in them. One that has heard from everybody shows that they are all done with
  /// the round before it.
  std::array<std::shared_ptr<Buffer>, 2> stages_;
  // By rank.
  std::vector<std::span<const float>> runs_;
  /// Each of `runs_` as a single part.
  std::vector<Runs> whole_runs_;
  std::vector<Payload> sent_;
  std::vector<std::span<const float>> received_;
};

}  // namespace holdfast
