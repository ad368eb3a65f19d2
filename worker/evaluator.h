#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "checkpoint/saved_weights.h"
#include "worker/slice_runner.h"

namespace holdfast {

/// Scores `weights` on the examples that `request` names. `examples` counts up as it goes, for
/// another thread to show. It blocks, and throws as Dataset::read does.
EvalResult evaluate(const Job& job, Dataset& data, SavedWeights& weights, const Evaluate& request,
                    std::atomic<std::uint64_t>& examples);

/// Does the evaluations that the master asks of a replica, one at a time, on the compute thread.
/// Whatever goes wrong is reported, and costs no process. Its calls are for the node's thread.
class Evaluator {
 public:
  /// `on_done` is called after each task.
  Evaluator(Context& context, Workload workload, std::function<void()> on_done)
      : context_(context), workload_(std::move(workload)), on_done_(std::move(on_done)) {}

  void take(const Evaluate& request);
  /// The sums and illustrations of a finished task, which may be large, are in one report only.
  void describe(WorkerReport& report);

 private:
  void start(const Evaluate& request);
  /// Fills in the tally and the illustrations.
  void work(const Evaluate& request, EvaluationReport& outcome);
  void replace_data(std::unique_ptr<Dataset> data);

  Context& context_;
  Workload workload_;
  std::function<void()> on_done_;
  EvaluationReport report_{.is_done = true};
  /// Whether the master has asked for the sums since they were last reported.
  bool owes_sums_ = false;
  std::optional<Evaluate> next_;
  std::atomic<std::uint64_t> examples_ = 0;
  /// When `examples_` was last seen to rise.
  Instant advanced_;

  /// Held by the compute thread to replace `data_`, and by the node's to ask what it waits for.
  std::mutex data_mutex_;

  // The compute thread's, kept from one task to the next.
  std::unique_ptr<Dataset> data_;
  std::uint64_t loaded_for_ = 0;
  std::optional<SavedWeights> weights_;
};

}  // namespace holdfast
