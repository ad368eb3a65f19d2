#pragma once

#include <functional>
#include <optional>
#include <string>

#include "master/planner.h"
#include "protocol/shard_client.h"
#include "report/result.h"

namespace holdfast {

/// What follows the last step: the last checkpoint, the export, and its evaluation. It keeps
/// nothing on record, because a new master can do all of it again.
class Finale {
 public:
  /// `on_change` is called when the export has been written, or has failed to be.
  Finale(Context& context, Journal& journal, const Membership& membership, const Planner& planner,
         Checkpointer& checkpointer, std::function<void()> on_change);

  /// Returns the job's result once there is one.
  std::optional<Result> advance(const Overview& overview);
  /// Empty during training.
  std::string activity() const;

  /// Each is true if the link is to a server whose weights it is pulling.
  bool received(LinkId link, Message message, Payload payload);
  bool closed(LinkId link, std::string_view why);

 private:
  enum class Stage : std::uint8_t { training, saving, pulling, writing, evaluating, over };

  void pull_weights(const Overview& overview);
  void write_export();
  void await_evaluation();
  const Replica* choose_evaluator() const;

  Context& context_;
  Journal& journal_;
  const Membership& membership_;
  const Planner& planner_;
  Checkpointer& checkpointer_;
  std::function<void()> on_change_;

  Stage stage_ = Stage::training;
  Checkpointer::Demand last_checkpoint_;
  std::optional<ShardClient> shards_;
  /// The link on which the evaluation was asked for.
  LinkId asked_on_ = LinkId::none;
  std::string evaluating_;
  Result result_;
};

}  // namespace holdfast
