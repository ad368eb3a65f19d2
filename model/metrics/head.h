#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "core/job/job.h"
#include "model/graph.h"
#include "model/metrics/target_units.h"

namespace holdfast {

/// One of a model's losses, with all that scoring its output needs to know.
struct Head {
  struct NamedMetric {
    Metric metric = Metric::accuracy;
    /// The first head that has a metric gets its plain name, and later ones "HEAD_METRIC".
    std::string name;
  };

  /// As `head_name` gives it.
  std::string name;
  GraphLoss loss;
  /// The values of one example's output, and how many of them make a row.
  std::size_t units = 0;
  std::size_t columns = 0;
  /// Whether each row chooses one of its columns. If not, each unit answers yes or no: class 1 or
  /// 0.
  bool picks_class = false;
  /// None if the classes are only numbered.
  std::vector<std::string> class_names;
  /// The class that the job names, or that has a name such as "yes".
  std::optional<std::size_t> positive;
  std::size_t top_k = 0;
  /// Set if its errors need turning into the target's own units.
  std::optional<TargetUnits> own_units;
  std::vector<NamedMetric> metrics;
  /// The number of the model's heads, which share the room in an evaluation's message.
  std::size_t heads = 1;

  std::size_t classes() const { return picks_class ? columns : 2; }
  std::string class_name(std::size_t number) const;
  bool has(std::initializer_list<Metric> any) const;

  /// The most classes that are each counted on their own.
  std::size_t most_places() const { return 16'384 / heads; }
  /// The most distinct answers that one part of an evaluation ranks exactly.
  std::size_t most_answers() const { return 131'072 / heads; }
};

bool is_of_boxes(Metric metric);

/// A head for each loss. Each metric goes to the heads of its kind, or else to the first. Throws
/// InputError for a metric or a `model.positive` that means nothing there.
std::vector<Head> heads_of(const Job& job, const Graph& graph);

/// Throws as `heads_of` does, and if no score has the name in `eval.monitor`.
void check_heads(const Job& job, const Graph& graph);

/// A weight for each class of the loss's target; none if it has no class weights, or the classes
/// are yet to be learnt. Throws InputError if a weight names an unknown class.
std::vector<float> class_weights_of(const LossSpec& loss, const Job& job);

}  // namespace holdfast
