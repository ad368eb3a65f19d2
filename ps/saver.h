#pragma once

#include <memory>

#include "params/versions.h"
#include "protocol/actor.h"

namespace holdfast {

/// Writes one shard's checkpoints behind training, one at a time.
class Saver {
 public:
  Saver(Context& context, ShardId shard) : context_(context), shard_(shard) {}

  /// Takes a snapshot of the newest version and starts to write it, unless
  /// another write is under way. The view goes into the file's name, so that a deposed primary
  /// cannot overwrite its successor's.
  void save(const Versions& versions, View view);

  /// Records that an order has been acted on.
  void acknowledge(Ticket ticket, Step step);

  const SaveStatus& status() const { return shared_->status; }
  /// Set if a snapshot held a number that is not finite. It was not written.
  const std::string& failure() const { return shared_->failure; }
  /// Whether a write has ended since the last call.
  bool take_news() { return std::exchange(shared_->has_news, false); }

 private:
  /// Outlives the saver while a write is under way.
  struct Shared {
    SaveStatus status;
    std::string failure;
    bool has_news = false;
  };

  Context& context_;
  ShardId shard_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace holdfast
