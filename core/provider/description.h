#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/omissions.h"
#include "core/params/layout.h"

namespace holdfast {

/// What a provider calls one of its Counters.
struct CounterName {
  /// In result.json: "boxes_without_area".
  std::string key;
  /// After a number: "box without area" and "boxes without area".
  std::string one;
  std::string many;

  bool operator==(const CounterName&) const = default;
};

/// Which way a score gets better.
enum class Goal : std::uint8_t { minimize, maximize, approach_one };

/// All that the master and the servers know of a model. A provider makes it once, before step 1,
/// and it is stored with the job and in each checkpoint.
struct ModelDescription {
  ParameterLayout layout;
  /// True if version 0 is the checkpoint of step 0. Otherwise servers draw it from the layout's
  /// initializers.
  bool has_initial_checkpoint = false;
  /// A digest of the code that defines the model, which must not change within a job. 0 if the
  /// job's keys define the model.
  std::uint64_t code_digest = 0;
  /// The text of an export's model.json.
  std::string model_json;
  /// The names of the Counters, by index.
  std::vector<CounterName> counters;

  bool has_eval_data = false;
  /// Which way the score that `eval.monitor` names gets better.
  Goal goal = Goal::minimize;
  /// Scores are comparable while this digest stays the same. It may change when a job is resumed.
  std::uint64_t scoring_digest = 0;
  /// An evaluation gives the same list of scores, with the same meanings, while this digest stays
  /// the same.
  std::uint64_t metrics_digest = 0;

  /// False for a job that was stored in format 1, which has no description.
  bool is_known() const { return layout.size > 0; }
};

/// Throws InputError, naming the first difference, unless a checkpoint of `saved` fits `wanted`.
void require_same_model(const ModelDescription& saved, const ModelDescription& wanted);

inline bool evaluates_periodically(const Job& job, const ModelDescription& model) {
  return model.has_eval_data && is_periodic(job.eval);
}

}  // namespace holdfast
