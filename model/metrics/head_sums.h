#pragma once

#include <span>
#include <vector>

#include "compute/matrix.h"
#include "model/detection/precision_meter.h"
#include "model/metrics/head.h"
#include "model/metrics/histogram.h"

// What one head's scores are made from, in terms that add up over parts of the data. Unless a
// comment says otherwise, a term is the sum of each example's weight times its mean over its rows
// or units. Those that no score needs stay empty.

namespace holdfast {

/// What the best constant answer follows from.
struct TargetSums {
  /// The sum at each position of the target. If there are too many, each stands for several.
  std::vector<double> values;
  double squares = 0;
  /// The targets' values, with a group for each position.
  Histogram spread;
};

struct ClassSums {
  double hits = 0;
  double top_k_hits = 0;
  // For each class: how often it was the label, the prediction, or both.
  std::vector<double> actual;
  std::vector<double> said;
  std::vector<double> right;
  /// With two classes: how many examples each has, whatever their weights.
  std::vector<double> counts;
  /// If units answer yes or no: how often the label was yes, at each position of the target.
  std::vector<double> yeses;
};

/// The predicted probabilities of class 1, for ranking metrics and calibration.
struct RankSums {
  double probabilities = 0;
  double labels = 0;
  /// The logits, with a group for each label.
  Histogram logits;
  /// A model that has diverged has no ranking.
  bool has_nan = false;
};

struct HeadSums {
  double weight = 0;
  /// The head's loss, without its factor.
  double loss = 0;
  /// The targets as the loss sees them.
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
  /// The sums so far, without the histograms.
  HeadSums sums_;
  std::optional<HistogramBuilder> targets_;
  std::optional<HistogramBuilder> own_targets_;
  std::optional<HistogramBuilder> logits_;
  /// One example's target in its own units.
  std::vector<double> restored_;
};

}  // namespace holdfast
