#pragma once

#include <map>
#include <stdexcept>
#include <vector>

#include <set>
#include "checkpoint/loaded_weights.h"
#include "tests/sim/cluster.h"

namespace holdfast::sim {

/// A promise was broken. It is no Error, so no role catches it.
class Broken : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

/// Watches a run from outside, through its disk and its wire, and throws Broken.
class Invariants {
 public:
  /// It takes the disk's `after_change`.
  explicit Invariants(const Environment& environment);

  void on_message(const Identity& sender, LinkId link, Message message);
  /// The job has ended for good, with this last word from whoever answers for it.
  void check_end(const End& end) const;
  /// As in an Outcome.
  std::uint64_t merged_chains() const { return merged_chains_; }

 private:
  void check_segment_message(Message message);
  /// Also lets the user delete what the checkpoint has passed.
  void check_segment_list(Step step);
  void check_checkpoint(Step step) const;
  void check_weights(WeightReader&& weights, const Progress& progress) const;
  bool had_no_time() const;
  void check_best(const Result& result) const;
  void check_finished() const;
  double loss_of(WeightReader&& weights, std::uint64_t max_examples) const;
  double calm_loss(Step step) const;
  LoadedWeights exported(std::string_view folder) const;
  /// These two are of a calm sync job.
  bool is_evaluated(Step step) const;
  Step last_step() const;

  Environment environment_;
  /// Of a sync job.
  std::vector<ToyVersion> versions_;
  /// The placement of each view that anyone has been told.
  std::map<View, Placement> views_;
  /// The supervisor of each term's master.
  std::map<Term, Incarnation> leaders_;
  /// The version behind each async push, by the lead shard's link and the serial.
  std::map<std::pair<LinkId, std::uint64_t>, Step> pushed_from_;
  /// The segments that anyone has been asked to score.
  std::set<std::uint64_t> scored_;
  std::uint64_t merged_chains_ = 0;
};

}  // namespace holdfast::sim
