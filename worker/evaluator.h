#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "checkpoint/loaded_weights.h"
#include "core/protocol/actor.h"
#include "worker/server_rows.h"

namespace holdfast {

/// Does the evaluations that the master asks of a replica, one at a time, on the compute thread.
/// Whatever goes wrong is reported, and costs no process. Its calls are for the node's thread.
class Evaluator {
 public:
  /// `provider` and `plan`, which the caller keeps current, must outlive the evaluator. `wake` is
  /// that
  /// of a Workload. `on_done` is called after each task.
  Evaluator(Context& context, const Provider& provider, const Plan& plan,
            const std::function<void()>& wake, std::function<void()> on_done)
      : context_(context),
        provider_(provider),
        plan_(plan),
        on_done_(std::move(on_done)),
        server_rows_(context, wake) {}

  /// The owner must pass its events on to these.
  ServerRows& server_rows() { return server_rows_; }

  /// `sums` is the request's payload, which only a merge has.
  void take(const Evaluate& request, const Payload& sums);
  /// A finished task's output is in one report for each request.
  void describe(WorkerReport& report);

 private:
  struct Task {
    Evaluate request;
    Payload sums;
  };

  void start(const Task& task);
  EvalOutput evaluate(const Evaluate& request);
  EvalOutput score_segment(const Evaluate& request);
  SavedWeights open_weights(const Evaluate& request) const;
  void replace_data(std::unique_ptr<PartEvaluator> data);

  Context& context_;
  const Provider& provider_;
  const Plan& plan_;
  std::function<void()> on_done_;
  ServerRows server_rows_;

  /// The report without its output, which is in `output_`.
  EvaluationReport report_{.is_done = true};
  std::optional<EvalOutput> output_;
  /// The master has asked for the output since it was last reported.
  bool owes_output_ = false;
  std::optional<Task> next_;
  std::atomic<std::uint64_t> examples_ = 0;
  /// When `examples_` was last seen to rise.
  Instant advanced_;

  /// Held by the compute thread to replace `data_`, and by the node's to ask what it waits for.
  std::mutex data_mutex_;
  // The compute thread's, kept from one task to the next.
  std::unique_ptr<PartEvaluator> data_;
  std::uint64_t loaded_for_ = 0;
  std::optional<LoadedWeights> weights_;
};

}  // namespace holdfast
