#pragma once

#include <memory>

#include "core/protocol/shard_client.h"
#include "worker/slice_runner.h"

namespace holdfast {

class HostTeam;

/// A worker's training loop within one view: pull, compute, push. A new view gets a new trainer.
///
/// Servers read a pushed gradient in place, so a trainer holds its buffer until every shard has
/// moved past it. A new trainer may reuse its predecessor's buffers, because it computes only after
/// every shard has answered in the new view, and has thereby dropped the old view's pushes.
class Trainer {
 public:
  /// What it works with, all of which outlives it. The worker keeps `plan` current.
  struct Parts {
    Context& context;
    const Plan& plan;
    ShardClient& shards;
    SliceRunner& runner;
    /// Null unless the worker can be in one.
    HostTeam* team = nullptr;
  };

  virtual ~Trainer() = default;

  /// Does whatever has become possible. Called after every event.
  virtual void advance() = 0;
  /// The lanes that it holds, or the limit, have changed.
  virtual void replan() = 0;
  /// A link is new, so pushes may have been lost.
  virtual void push_again() = 0;
  virtual void on_push_reply(const PushReply& verdict) = 0;
  /// The newest version that it has had from every shard.
  virtual Step version() const = 0;
};

std::unique_ptr<Trainer> make_sync_trainer(const Trainer::Parts& parts);
std::unique_ptr<Trainer> make_async_trainer(const Trainer::Parts& parts);

/// Pushes whose buffers servers may still be reading. Entries are reused, so that a step allocates
/// nothing.
class OpenPushes {
 public:
  struct Entry {
    Push message;
    SummedGradient gradient;

    /// To every shard, as made under `plan`.
    void send(const Plan& plan, ShardClient& shards) {
      message.revision = plan.revision;
      for (std::size_t shard = 0; shard < shards.shards(); ++shard) {
        shards.push(shard_at(shard), message, gradient);
      }
    }
  };

  Entry& add(Computed& computed, ShardClient& shards) {
    if (count_ == entries_.size()) entries_.emplace_back();
    Entry& entry = entries_[count_++];
    entry.message.slices = computed.slices;
    entry.gradient.dense = std::move(computed.gradient);
    shards.deal(computed.rows, entry.gradient);
    return entry;
  }

  template <class Predicate>
  void close_if(const Predicate& is_settled) {
    for (std::size_t i = count_; i-- > 0;) {
      if (!is_settled(entries_[i].message)) continue;
      entries_[i].gradient.dense.reset();
      entries_[i].gradient.rows.clear();
      std::swap(entries_[i], entries_[--count_]);
    }
  }

  std::span<Entry> entries() { return std::span(entries_).first(count_); }

  /// The first whole subtree of `held`, whose lanes rise, that has not been pushed; or nothing.
  std::span<const SliceRequest> next_subtree(std::span<const SliceRequest> held);

 private:
  std::vector<Entry> entries_;
  std::size_t count_ = 0;
  std::vector<bool> is_pushed_;
};

}  // namespace holdfast
