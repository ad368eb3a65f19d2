#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/protocol/actor.h"
#include "fault/membership.h"
#include "master/activity.h"
#include "report/result.h"

namespace holdfast {

/// One evaluation, from asking for it to its scores. A replica that is lost or fails costs its own
/// task, which goes to another. If the parts are shared, a last task merges their sums.
class EvalRun {
 public:
  struct Outcome {
    /// `output.result` has no sums.
    EvalOutput output;
    /// Set instead of `output`, once every replica that could has tried and failed.
    std::string error;
    bool found_damage = false;

    Scores scores() const { return values_of(output.scores); }
  };

  /// How fit a replica is for the work: 0 for not at all, and the fittest is asked first.
  using Fitness = std::function<int(const Replica&)>;

  /// Evaluates the export on all the data, shared among replicas part by part.
  static EvalRun of_export(Context& context, const Membership& membership);
  /// Evaluates a checkpoint on `eval.max_examples`, on one replica.
  static EvalRun of_checkpoint(Context& context, const Membership& membership, Step step);
  /// The same on a segment's examples. `step` may be 0.
  static EvalRun of_segment(Context& context, const Membership& membership, Step step,
                            Segment segment);
  /// Evaluates best/ on `eval.max_examples`, on one replica.
  static EvalRun of_best(Context& context, const Membership& membership);

  std::optional<Outcome> advance(const Fitness& fitness);

  std::optional<Step> checkpoint() const { return tasks_.front().request.checkpoint; }
  /// "evaluating step 500: 2,048 examples so far, by evaluator 0 on node3".
  /// For when another run may have taken the replicas over: the open parts are given out anew.
  void ask_again();
  Activity activity() const;

 private:
  struct Task {
    Evaluate request;
    Incarnation taker = Incarnation::none;
    /// A replica that calls again may have missed the request.
    LinkId asked_on = LinkId::none;
    std::optional<EvalOutput> result;
    /// The payload of a merge.
    Payload sums;
  };

  EvalRun(Context& context, const Membership& membership, const Evaluate& whole, bool is_shared);

  void collect(Task& task);
  /// The fit replicas without a task, the best choice last.
  std::vector<const Replica*> free_takers(const Fitness& fitness) const;
  /// The totals of the tasks so far, or why they will not do.
  Outcome add_up() const;
  void add_merge();

  Context* context_;
  const Membership* membership_;
  std::vector<Task> tasks_;
  std::set<ReplicaName> failed_;
  std::string first_error_;
  bool found_damage_ = false;
};

}  // namespace holdfast
