#pragma once

#include "compute/matrix.h"
#include "job/job.h"
#include "model/graph.h"
#include "model/score.h"

namespace holdfast {

/// Throws InputError if the metric has no meaning for the graph's loss and output.
void require_measurable(Metric metric, const Graph& graph);

/// What a model made of some examples of equal weight. The three have one shape.
struct Predictions {
  /// What the loss reads: logits, for a cross-entropy.
  ConstMatrix judged;
  ConstMatrix prediction;
  ConstMatrix target;
  /// Of the examples in all.
  double weight = 0;
};

bool is_of_boxes(Metric metric);

/// Adds up one metric, which is measurable and not of boxes.
class MetricMeter {
 public:
  MetricMeter(Metric metric, LossType loss) : metric_(metric), loss_(loss) {}

  void add(const Predictions& some);

  /// Given that of the loss over the same examples.
  Score score(const Score& loss) const;

 private:
  void add_mean(double mean, double weight);
  void add_answers(const Predictions& some);
  void add_answer(float logit, double probability, double label, double weight);

  Metric metric_;
  LossType loss_;
  double sum_ = 0;
  double divisor_ = 0;
  LogitCounter logits_;
};

}  // namespace holdfast
