#pragma once

#include <span>
#include <utility>
#include <vector>

#include "core/protocol/shard_client.h"
#include "worker/subtree_sum.h"

namespace holdfast {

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
    shards.split_rows(computed.rows, entry.gradient);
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
