#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/batch.h"
#include "compute/device.h"
#include "job/job.h"
#include "model/detection/precision_meter.h"
#include "model/metrics.h"
#include "model/network.h"

namespace holdfast {

/// A model's loss and metrics over any number of batches, without dropout. Under a cross-entropy
/// the metrics judge probabilities. One thread at a time may use it.
class Evaluation {
 public:
  /// Throws as `describe_model` does.
  explicit Evaluation(const Job& job);

  /// `weights` is the flat vector and the frozen tensors, and `lookups` are as for Trainable. The
  /// batch may have any size.
  void add(const Batch& batch, std::span<const float> weights, std::span<Lookup> lookups);

  /// The batches that a score should be made of, so that it is the same everywhere.
  std::uint32_t batch_size() const { return inference_batch_size(network_.graph()); }

  std::uint64_t examples() const { return examples_; }
  /// Of those examples in all.
  double weight() const { return weight_; }

  /// Over the examples so far: "loss", without the L2 penalty, and then the job's metrics.
  std::vector<Score> scores() const;
  std::vector<std::pair<std::string, double>> results() const { return values_of(scores()); }

 private:
  void add_boxes(Detector& detector, const Batch& batch);

  std::unique_ptr<Device> device_;
  Network network_;
  std::uint64_t examples_ = 0;
  double weight_ = 0;
  double loss_ = 0;
  /// A model has only one of these two kinds.
  std::vector<MetricMeter> meters_;
  std::vector<PrecisionMeter> box_meters_;
  std::optional<Detector> detector_;
};

}  // namespace holdfast
