#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "worker/trainer.h"

namespace holdfast {

/// What a worker of an all-reduce job has in place of the dense parameters' servers: its own copy
/// of them, and its links to the rest of the group. It outlasts views. allreduce/ implements it.
class WorkerStrategy {
 public:
  /// Gets a function to call when a background task has ended.
  using Maker = std::function<std::unique_ptr<WorkerStrategy>(std::function<void()>)>;

  virtual ~WorkerStrategy() = default;

  /// It could join a group without keeping it waiting.
  virtual bool is_ready() const = 0;
  virtual void adopt(const Plan& plan) = 0;
  virtual void order_save(const SaveOrder& order) = 0;
  /// For a view in which this worker is a member. The seat moves on when the trainer does.
  virtual std::unique_ptr<Trainer> make_trainer(const Trainer::Parts& parts) = 0;

  /// These ignore what is not the seat's.
  virtual void received(LinkId link, Message message, Payload payload) = 0;
  virtual void closed(LinkId link, std::string_view why) = 0;
  virtual void on_tick() = 0;

  virtual void describe(GroupReport& report) const = 0;
  /// Null unless it leads the group. It lasts until the next call.
  virtual const ServerReport* report_as_leader() = 0;
  /// Whether the master should hear from it before the next heartbeat.
  virtual bool take_news() = 0;
};

}  // namespace holdfast
