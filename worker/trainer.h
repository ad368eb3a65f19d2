#pragma once

#include <memory>

#include "core/protocol/shard_client.h"
#include "worker/slice_runner.h"

namespace holdfast {

/// A worker's training loop within one view: pull, compute, push. A new view gets a new trainer.
///
/// Servers read a pushed gradient in place, so a trainer holds its buffer until every shard has
/// moved past it. A new trainer may reuse its predecessor's buffers, because it computes only after
/// every shard has answered in the new view, and has thereby dropped the old view's pushes.
class Trainer {
 public:
  /// What a trainer works with, all of which outlives it. The worker keeps `plan` current.
  struct Parts {
    Context& context;
    const Plan& plan;
    ShardClient& shards;
    SliceRunner& runner;
  };

  virtual ~Trainer() = default;

  /// Does whatever has become possible. Called after every event.
  virtual void advance() = 0;
  /// The worker's lanes, or the limit, have changed.
  virtual void replan() = 0;
  /// A link is new, so pushes may have been lost.
  virtual void push_again() = 0;
  virtual void on_push_reply(const PushReply& /*reply*/) {}
  /// The newest version that the trainer has had from every shard.
  virtual Step version() const = 0;
};

}  // namespace holdfast
