#include "model/provider/training_checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/model_schema.h"
#include "core/params/optimizer.h"
#include "model/graph.h"

namespace holdfast {
namespace {

/// The places of an image add to the values of a channel, but are too alike to stand for examples.
constexpr std::uint32_t kImagesForBatchNorm = 4;

void require_large_slices(const GraphNode& norm, const TrainSpec& train) {
  const bool has_places =
      !norm.sequence && element_count(norm.shape) > static_cast<std::size_t>(norm.shape.back());
  const std::uint32_t least = has_places ? kImagesForBatchNorm : kSliceForBatchNorm;
  const std::uint32_t slices = slices_per_update(train);
  if (train.batch_size / slices >= least) return;
  const std::string fewer_slices =
      train.batch_size >= least
          ? fmt::format(", or train.slices to {} or fewer", train.batch_size / least)
          : "";
  throw InputError(fmt::format(
      "{} takes its statistics from each slice, and a slice has {} where it needs {}; set "
      "train.batch_size to {} or more{}",
      label(norm), counted(train.batch_size / slices, "example"), least, least * slices,
      fewer_slices));
}

void require_steps(const Graph& graph, const GraphNode& recurrent) {
  if (graph.nodes[recurrent.inputs.front()].shape.front() != 1) return;
  const std::vector<bool> is_read = ancestry(graph, recurrent.inputs);
  for (std::size_t place = 0; place < is_read.size(); ++place) {
    if (!is_read[place] || !std::holds_alternative<EmbeddingSpec>(graph.nodes[place].kind))
      continue;
    throw InputError(fmt::format(
        "{} would see one step, because {} pools a field's ids into one vector and loses their "
        "order; use a flatten layer instead, or give each step a column of its own in the id "
        "feature's from",
        label(recurrent), label(graph.nodes[place])));
  }
}

/// FTRL recomputes each weight in proportion to the rate, so a falling rate would shrink them.
void require_lasting_rate(const std::optional<OptimizerSpec>& own, std::string_view name,
                          const Job& job) {
  const OptimizerSpec& optimizer = own ? *own : job.optimizer;
  if (optimizer.type != OptimizerSpec::Type::ftrl) return;
  const ScheduleSpec& schedule = optimizer.learning_rate;
  if (schedule.warmup_steps > 0 && !job.init.from.empty() && !job.init.continue_schedule) {
    throw InputError(printable(fmt::format(
        "{} is trained by ftrl, whose weights go with its learning_rate, so a warm-up would erase "
        "those of init.from; set its warmup_steps to 0",
        name)));
  }
  constexpr Step kEndless = std::numeric_limits<Step>::max() / 2;
  const Step last = std::max(job.init.earlier_steps + job.train.max_steps.value_or(kEndless),
                             schedule.warmup_steps);
  if (learning_rate_at(schedule, last) >= schedule.initial / 2) return;
  throw InputError(printable(fmt::format(
      "{} is trained by ftrl, whose weights shrink with its learning_rate, and the schedule takes "
      "that below half of its initial value; give ftrl a constant rate, since it slows down by "
      "itself",
      name)));
}

void require_probabilities(const FeatureSpec& feature) {
  const auto* number = std::get_if<NumberFeature>(&feature.kind);
  const auto* image = std::get_if<ImageFeature>(&feature.kind);
  std::string_view remedy;
  if (number != nullptr && number->normalize == Normalize::standard)
    remedy = "leave out its normalize";
  if (image != nullptr && image->divide_by < 255) remedy = "set its divide_by to 255";
  if (remedy.empty()) return;
  throw InputError(printable(fmt::format(
      "features.{} is the target of a cross-entropy, which needs values from 0 to 1; {}",
      feature.name, remedy)));
}

}  // namespace

void require_sound_training(const Job& job) {
  if (job.first_format == 1) return;
  const Graph graph = build_graph(job);
  for (const GraphNode& node : graph.nodes) {
    if (std::holds_alternative<BatchNormSpec>(node.kind) && !node.frozen) {
      require_large_slices(node, job.train);
    }
    if (std::holds_alternative<LstmSpec>(node.kind) || std::holds_alternative<GruSpec>(node.kind)) {
      require_steps(graph, node);
    }
  }
  for (const TableLayout& table : graph.layout.tables) {
    require_lasting_rate(table.optimizer, "the table " + table.name, job);
  }
  for (const Parameter& tensor : graph.layout.tensors) {
    require_lasting_rate(tensor.optimizer, "the tensor " + tensor.name, job);
  }
  for (const FeatureSpec& feature : job.features) {
    if (is_probability_target(job.model, feature.name)) require_probabilities(feature);
  }
}

}  // namespace holdfast
