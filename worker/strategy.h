#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "worker/trainer.h"

namespace holdfast {

/// How a worker trains: sync or async with servers, or by all-reduce. It is chosen once, lasts as
/// long as the worker, and makes a Trainer for each view. For the node's thread.
class WorkerStrategy {
 public:
  /// `on_change` is to be called when a background task of the strategy has ended.
  using Make =
      std::function<std::unique_ptr<WorkerStrategy>(Context&, std::function<void()> on_change)>;

  virtual ~WorkerStrategy() = default;

  /// The worker could take up a plan without keeping others waiting.
  virtual bool is_ready() const { return true; }
  virtual void adopt(const Plan& /*plan*/) {}
  /// The dense parameters that the worker pulls from servers in this placement; nothing if it takes
  /// no part in training there.
  virtual std::optional<Blocks> served_blocks(const Placement& placement) const = 0;
  /// The strategy advances only when its trainer does.
  virtual std::unique_ptr<Trainer> make_trainer(const Trainer::Parts& parts) = 0;

  // Events that are not the master's or a server's. A strategy ignores those that are not its own.
  virtual void received(LinkId /*link*/, Message /*message*/, const Payload& /*payload*/) {}
  virtual void closed(LinkId /*link*/, std::string_view /*why*/) {}
  virtual void on_tick() {}

  /// Whether the master should hear from the worker before the next heartbeat.
  virtual bool take_news() { return false; }
  virtual void describe(WorkerReport& /*report*/) {}

  // For a worker that holds parameters, and so stands in for a server.
  virtual void order_save(const SaveOrder& /*order*/) {}
  /// Null unless the worker leads the group. The report lasts until the next call.
  virtual ServerReport* report_as_leader() { return nullptr; }
};

std::unique_ptr<WorkerStrategy> make_sync_strategy(Context& context,
                                                   std::function<void()> on_change);
std::unique_ptr<WorkerStrategy> make_async_strategy(Context& context,
                                                    const std::function<void()>& on_change);

}  // namespace holdfast
