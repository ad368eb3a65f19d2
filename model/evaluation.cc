#include "model/evaluation.h"

#include <algorithm>
#include <cstddef>

#include "compute/cpu/cpu_device.h"
#include "model/graph.h"

namespace holdfast {

Evaluation::Evaluation(const Job& job)
    : device_(make_cpu_device(job.train.threads)), network_(build_graph(job), *device_) {
  const GraphNode& judged = network_.graph().nodes[network_.graph().loss().prediction];
  for (const Metric metric : job.model.metrics) {
    if (is_of_boxes(metric)) {
      box_meters_.emplace_back(metric, std::get<SsdSpec>(judged.kind).classes);
    } else {
      meters_.emplace_back(metric, job.model.loss.type);
    }
  }
  if (!box_meters_.empty()) detector_.emplace(network_.graph(), judged);
}

void Evaluation::add(const Batch& batch, std::span<const float> weights,
                     std::span<Lookup> lookups) {
  if (batch.size == 0) return;
  loss_ += network_.evaluate(batch, weights, lookups);
  examples_ += batch.size;
  if (detector_) add_boxes(*detector_, batch);

  const Graph& graph = network_.graph();
  const std::size_t columns = network_.result(graph.loss().prediction).columns();
  // Without weights the whole batch is one group, and with them each example is.
  const std::span<const float> each = network_.example_weights(batch);
  const std::size_t groups = std::max<std::size_t>(each.size(), 1);
  for (std::size_t group = 0; group < groups; ++group) {
    const auto part = [&](std::size_t node) {
      const std::span<const float> all = network_.result(node).values();
      const std::size_t size = all.size() / groups;
      return ConstMatrix(all.subspan(group * size, size), columns);
    };
    const double weight = each.empty() ? static_cast<double>(batch.size) : each[group];
    weight_ += weight;
    if (meters_.empty()) continue;
    const Predictions some{
        .judged = part(link_of(graph.loss().type) ? graph.loss().judged : graph.loss().prediction),
        .prediction = part(graph.loss().prediction),
        .target = part(graph.loss().target),
        .weight = weight};
    for (MetricMeter& meter : meters_) meter.add(some);
  }
}

void Evaluation::add_boxes(Detector& detector, const Batch& batch) {
  const Graph& graph = network_.graph();
  const Column& column =
      batch.columns.at(std::get<FeatureInput>(graph.nodes[graph.loss().target].kind).column);
  std::span<const LabelledBox> rest = column.boxes;
  for (std::size_t example = 0; example < batch.size; ++example) {
    const std::span<const Detection> found =
        detector.detect(network_.result(graph.loss().prediction), batch, example);
    for (PrecisionMeter& meter : box_meters_) meter.add(found, rest.first(column.lengths[example]));
    rest = rest.subspan(column.lengths[example]);
  }
}

std::vector<Score> Evaluation::scores() const {
  std::vector<Score> scores{{.name = "loss", .sum = loss_, .divisor = weight_}};
  for (const MetricMeter& meter : meters_) scores.push_back(meter.score(scores.front()));
  for (const PrecisionMeter& meter : box_meters_) scores.push_back(meter.score());
  return scores;
}

}  // namespace holdfast
