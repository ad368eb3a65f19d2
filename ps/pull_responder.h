#pragma once

#include <optional>
#include <vector>

#include "ps/update_order.h"

namespace holdfast {

/// Answers pulls of weights and of rows from a primary's last two versions, and tells a worker that
/// asks for an older one that it is gone. It changes no state. For the node's thread.
class PullResponder {
 public:
  /// All four must outlive it.
  PullResponder(Context& context, const ShardState& state, const UpdateOrder& order,
                const ThreadPool& threads)
      : context_(context), state_(state), order_(order), threads_(threads) {}

  /// Answers a pull for a version that is at most `published`. The result, which may be empty, must
  /// be held until `link` pulls again: that keeps the weights from being overwritten.
  Payload answer(LinkId link, const Pull& pull, Step published);
  /// `pool` is the link's own, since the worker reads the rows in place until it asks again.
  void answer(LinkId link, const PullRows& pull, const Payload& ids, ElasticPool& pool);

 private:
  void fill_answer(const Progress& progress, const Decisions& decisions, const HeldLanes& lanes);

  Context& context_;
  const ShardState& state_;
  const UpdateOrder& order_;
  const ThreadPool& threads_;

  // Members so that a step allocates nothing.
  Weights answer_;
  std::vector<std::vector<RowId>> asked_ids_;
  /// The version whose progress `answer_` has. Copying that for each pull would visit every lane.
  std::optional<Step> answered_for_;
};

}  // namespace holdfast
