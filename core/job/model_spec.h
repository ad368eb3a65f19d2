#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/job/layer_specs.h"
#include "core/job/optimizer_spec.h"

// A job's `[model]`, as plain values.

namespace holdfast {

enum class LossType : std::uint8_t {
  softmax_cross_entropy,
  sigmoid_cross_entropy,
  mean_squared_error,
  ssd,
  custom,
  mean_absolute_error,
  huber
};

/// What training divides the weighted losses of a batch by: its examples, or their weights' sum.
enum class LossReduction : std::uint8_t { sum_over_batch_size, mean_with_sample_weight };

struct SsdLossSpec {
  /// An anchor that overlaps a box by this much is a positive for that box.
  double match_overlap = 0.5;
  /// Hard negative mining: this many of the worst background anchors count for each positive.
  double negatives_per_positive = 3;
  /// The weight of the offsets' loss, relative to the classes' loss.
  double box_weight = 1;
};

struct LossSpec {
  LossType type = LossType::mean_squared_error;
  /// The layer whose result is scored: the last one unless the file names another.
  std::string input;
  /// A feature or a layer.
  std::string target;
  /// The number feature that weighs each example; empty if all weigh 1.
  std::string weight;
  /// This loss's weight in the model's total loss.
  double factor = 1;
  LossReduction reduction = LossReduction::sum_over_batch_size;
  /// By the name of the target's class, in training only. The other classes weigh 1.
  std::map<std::string, double> class_weights;
  /// Whether predictions give its class, probabilities or number.
  bool predict = true;
  // For the types huber, ssd and custom respectively.
  double delta = 1;
  SsdLossSpec ssd;
  CustomSpec custom{.is_loss = true};
};

enum class Metric : std::uint8_t {
  accuracy,
  mse,
  mae,
  auc,
  log_loss,
  precision,
  recall,
  calibration,
  map50,
  map,
  rmse,
  f1,
  pr_auc,
  top_k
};

struct ModelSpec {
  std::vector<LayerSpec> layers;
  /// The first loss. Its `weight` and `reduction` apply to all losses.
  LossSpec loss;
  std::vector<LossSpec> other_losses;
  double l2 = 0;
  std::vector<Metric> metrics;
  /// The positive class of precision, recall and similar metrics. If it is empty, the classes'
  /// names and counts decide.
  std::string positive;
  std::uint32_t top_k = 5;
  /// The layers that the model serves: the loss's input unless the file names others.
  std::vector<std::string> outputs;
  /// If there are any, a prediction gives these layers' results and nothing else. It is no key of
  /// the job file: `choose_layers` sets it.
  std::vector<std::string> chosen_layers;
};

}  // namespace holdfast
