#pragma once

#include <memory>
#include <optional>

#include "core/protocol/master_link.h"
#include "worker/evaluator.h"
#include "worker/strategy.h"

namespace holdfast {

/// A worker: it trains on the lanes that the master's plan gives it, and evaluates when asked. An
/// evaluator is one that never trains.
class Worker final : public Actor {
 public:
  Worker(Context& context, const Workload& workload, const WorkerStrategy::Make& make_strategy);

  void on_close(LinkId link, std::string_view why) override;
  void on_tick() override;
  /// The event that follows `Workload::wake`.
  void on_woken() { advance(); }

 private:
  void on_message(LinkId link, Message message, Payload payload) override;
  void on_master_message(Message message, const Payload& payload);
  void adopt(const Plan& plan);
  void on_runner_idle();
  void advance();
  bool is_ready() const;
  void report();

  MasterLink master_;
  Plan plan_;
  // An evaluator has no runner and no strategy.
  std::optional<SliceRunner> runner_;
  std::unique_ptr<WorkerStrategy> strategy_;
  // These belong to the current view, and are empty if the worker has no part in it.
  std::optional<ShardClient> shards_;

  std::unique_ptr<Trainer> trainer_;
  Evaluator evaluator_;
  WorkerReport report_;
};

}  // namespace holdfast
