#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/protocol/actor.h"
#include "core/protocol/plan.h"
#include "core/protocol/shard_client.h"
#include "worker/row_channel.h"

namespace holdfast {

/// Gives an evaluation a checkpoint's rows from the servers, while those stand still at its step.
/// The files would cost a page for each id, and in a bucket a request. It is only a short cut:
/// after any trouble it gives no more, and the caller reads the files.
class ServerRows {
 public:
  /// `wake` is that of the worker's Workload.
  ServerRows(Context& context, const std::function<void()>& wake)
      : context_(context), can_wait_(wake != nullptr), channel_(wake) {}

  /// For the compute thread: fills in the rows of one batch, or returns false.
  bool look_up(std::vector<Lookup>& lookups);

  // For the node's thread.

  /// These two come before and after the task that calls `look_up`.
  void begin(const Placement& placement, Step version);
  void end();
  /// Call it after every event, with the current view.
  void advance(View view);
  /// These two return true if `link` is one of its own.
  bool received(LinkId link, Message message, const Payload& payload);
  bool closed(LinkId link, std::string_view why);

 private:
  Context& context_;
  bool can_wait_;
  RowChannel channel_;
  /// It lasts until `end`, since the compute thread may be reading its answers.
  std::optional<ShardClient> shards_;
  Step version_ = 0;
  /// When the rows that are awaited were asked for.
  std::optional<Instant> asked_;
};

}  // namespace holdfast
