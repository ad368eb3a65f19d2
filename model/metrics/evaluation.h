#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "compute/device.h"
#include "core/job/job.h"
#include "data/batch.h"
#include "model/detection/precision_meter.h"
#include "model/metrics/metrics.h"
#include "model/network.h"

namespace holdfast {

/// A model's loss and metrics over any number of batches, without dropout. Under a cross-entropy
/// the metrics judge probabilities. One thread at a time may use it.
class Evaluation {
 public:
  /// Each of the `parts` is summed apart, so that the scores are the same bits as those from an
  /// evaluation for each. Throws as `describe_model` does.
  explicit Evaluation(const Job& job, std::size_t parts = 1);

  /// `weights` is the flat vector and the frozen tensors, and `lookups` are as for Trainable. The
  /// batch may have any size.
  void add(const Batch& batch, std::span<const float> weights, std::span<Lookup> lookups,
           std::size_t part = 0);

  /// The batch size to evaluate with, so that a score is the same bits everywhere.
  std::uint32_t batch_size() const { return inference_batch_size(network_.graph()); }

  std::uint64_t examples() const { return examples_; }

  /// The sums of each head, over the examples so far.
  std::vector<HeadSums> sums() const;
  std::vector<Score> scores() const { return scores_of(heads_, sums()); }

 private:
  /// The meters of one head in one part.
  struct Meters {
    HeadMeter values;
    std::optional<PrecisionMeter> boxes;
    double weight = 0;
    double loss = 0;
  };

  void add_values(const Batch& batch, const Head& head, HeadMeter& meter) const;
  void add_boxes(const Batch& batch, std::size_t head, PrecisionMeter& meter);

  std::unique_ptr<Device> device_;
  Network network_;
  std::vector<Head> heads_;
  /// For each head, if it has a metric of boxes.
  std::vector<std::optional<Detector>> detectors_;
  std::vector<std::vector<Meters>> parts_;
  std::uint64_t examples_ = 0;
};

}  // namespace holdfast
