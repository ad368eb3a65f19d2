#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/protocol/actor.h"
#include "fault/membership.h"
#include "report/result.h"

namespace holdfast {

/// One evaluation, from asking for it to its scores. A replica that is lost or fails costs its own
/// part, which goes to another.
class EvalRun {
 public:
  struct Outcome {
    Scores scores;
    ScoreNotes notes;
    std::uint64_t examples = 0;
    Omissions omitted;
    std::vector<EvalImage> eval_images;
    /// Set instead, once every replica that could has tried and failed.
    std::string error;
    bool found_damage = false;
  };

  /// How fit a replica is for the work: 0 for not at all, and the fittest is asked first.
  using Fitness = std::function<int(const Replica&)>;

  /// The export on all the data, shared part by part.
  static EvalRun of_export(Context& context, const Membership& membership);
  /// A checkpoint on `eval.max_examples`, by one replica.
  static EvalRun of_checkpoint(Context& context, const Membership& membership, Step step);
  /// best/ in the same way.
  static EvalRun of_best(Context& context, const Membership& membership);

  std::optional<Outcome> advance(const Fitness& fitness);

  std::optional<Step> checkpoint() const { return tasks_.front().request.checkpoint; }
  /// "evaluating step 500: 2,048 examples so far, by evaluator 0 on node3".
  std::string activity() const;

 private:
  struct Task {
    Evaluate request;
    Incarnation taker = Incarnation::none;
    /// A replica that calls again may have missed the request.
    LinkId asked_on = LinkId::none;
    std::optional<EvaluationReport> result;
  };

  EvalRun(Context& context, const Membership& membership, const Evaluate& whole, bool is_shared);

  void collect(Task& task);
  /// Those without a task, the best choice last.
  std::vector<const Replica*> free_takers(const Fitness& fitness) const;
  Outcome add_up() const;

  Context* context_;
  const Membership* membership_;
  std::vector<Task> tasks_;
  std::set<ReplicaName> failed_;
  std::string first_error_;
  bool found_damage_ = false;
};

}  // namespace holdfast
