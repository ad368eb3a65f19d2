#pragma once

#include <span>
#include <vector>

#include "compute/matrix.h"
#include "model/detection/box_sums.h"
#include "model/metrics/head.h"
#include "model/metrics/histogram.h"

// What one head's scores are made from, in terms that add up over parts of the data. Unless a
// comment says otherwise, a term is the sum of each example's weight times its mean over its rows
// or units. Those that no score needs stay empty.

namespace holdfast {

/// What the best constant answer follows from.
struct TargetSums {
  /// For each place in the target. If it has too many, each stands for several.
  std::vector<double> values;
  double squares = 0;
  /// With a group for each place.
  Histogram spread;
};

struct ClassSums {
  double hits = 0;
  double top_k_hits = 0;
  // For each class: it was the right answer, the model's, or both.
  std::vector<double> actual;
  std::vector<double> said;
  std::vector<double> right;
  /// Of two classes: how often each was the right answer, whatever the weights.
  std::vector<double> counts;
  /// For each place in the target, if units answer yes or no: yes was right.
  std::vector<double> yeses;
};

/// Of the answers to whether it is class 1.
struct RankSums {
  double probabilities = 0;
  double labels = 0;
  /// With a group for each right answer.
  Histogram logits;
  /// A model that has diverged has no ranking.
  bool has_nan = false;
};

struct HeadSums {
  double weight = 0;
  /// Without its factor.
  double loss = 0;
  /// As the loss sees them.
  TargetSums targets;
  // In the target's own units.
  TargetSums own_targets;
  double absolute_errors = 0;
  double squared_errors = 0;
  ClassSums classes;
  RankSums ranks;
  BoxSums boxes;
};

/// Adds, head by head, the sums of further examples. `total` may be empty.
void add_sums(std::vector<HeadSums>& total, std::span<const HeadSums> part);

/// What a head made of one example. The three have one shape.
struct Predictions {
  /// Logits, for a cross-entropy.
  ConstMatrix judged;
  ConstMatrix prediction;
  ConstMatrix target;
  double weight = 1;
};

/// Collects all of a head's sums but its weight, loss and boxes.
class HeadMeter {
 public:
  /// `head` must outlive it.
  explicit HeadMeter(const Head& head);

  void add(const Predictions& example);
  HeadSums sums() const;

 private:
  void add_errors(const Predictions& example);
  void add_picks(const Predictions& example);
  void add_yes_or_no(const Predictions& example);
  void add_answer(std::size_t actual, std::optional<std::size_t> said, double weight);
  void add_ranks(const Predictions& example);

  const Head* head_;
  bool wants_errors_;
  bool wants_classes_;
  bool wants_ranks_;
  /// Without the histograms.
  HeadSums sums_;
  std::optional<HistogramBuilder> targets_;
  std::optional<HistogramBuilder> own_targets_;
  std::optional<HistogramBuilder> logits_;
  /// One example's target in its own units.
  std::vector<double> restored_;
};

}  // namespace holdfast
