#pragma once

#include "ps/update_order.h"

namespace holdfast {

/// Answers pulls of weights from a primary's last two versions, and tells a worker that
/// asks for an older one that it is gone. It changes no state. For the node's thread.
class PullResponder {
 public:
  /// All three must outlive it.
  PullResponder(Context& context, const ShardState& state, const UpdateOrder& order)
      : context_(context), state_(state), order_(order) {}

  /// Answers a pull for a version that is at most `published`. The result, which may be empty, must
  /// be held until `link` pulls again: that keeps the weights from being overwritten.
  Payload answer(LinkId link, const Pull& pull, Step published);

 private:
  void fill_answer(const Progress& progress, const Decisions& decisions, const HeldLanes& lanes);

  Context& context_;
  const ShardState& state_;
  const UpdateOrder& order_;

  /// A member so that a step allocates nothing.
  Weights answer_;
};

}  // namespace holdfast
