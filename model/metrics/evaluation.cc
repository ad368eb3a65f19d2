#include "model/metrics/evaluation.h"

#include <cstddef>
#include <numeric>

#include "compute/cpu/cpu_device.h"
#include "model/graph.h"

namespace holdfast {

Evaluation::Evaluation(const Job& job, std::size_t parts)
    : device_(make_cpu_device(job.train.threads)),
      network_(build_graph(job), *device_),
      heads_(heads_of(job, network_.graph())),
      detectors_(heads_.size()),
      parts_(parts) {
  for (std::size_t number = 0; number < heads_.size(); ++number) {
    const Head& head = heads_[number];
    Meters meters{.values = HeadMeter(head)};
    if (head.has({Metric::map50, Metric::map})) {
      const GraphNode& layer = network_.graph().nodes[head.loss.prediction];
      detectors_[number].emplace(network_.graph(), layer);
      meters.boxes.emplace(std::get<SsdSpec>(layer.kind).classes, head.most_answers());
    }
    for (std::vector<Meters>& part : parts_) part.push_back(meters);
  }
}

void Evaluation::add(const Batch& batch, std::span<const float> weights, std::span<Lookup> lookups,
                     std::size_t part) {
  if (batch.size == 0) return;
  network_.evaluate(batch, weights, lookups);
  examples_ += batch.size;
  const std::span<const float> each = network_.example_weights(batch);
  const double weight = each.empty() ? static_cast<double>(batch.size)
                                     : std::accumulate(each.begin(), each.end(), 0.0);
  for (std::size_t number = 0; number < heads_.size(); ++number) {
    const Head& head = heads_[number];
    Meters& meters = parts_.at(part)[number];
    meters.weight += weight;
    meters.loss += network_.losses()[number];
    if (meters.boxes) {
      add_boxes(batch, number, *meters.boxes);
    } else if (!head.loss.has_node() || !head.metrics.empty()) {
      add_values(batch, head, meters.values);
    }
  }
}

void Evaluation::add_values(const Batch& batch, const Head& head, HeadMeter& meter) const {
  const GraphLoss& loss = head.loss;
  const std::span<const float> weights = network_.example_weights(batch);
  const auto judged = network_.result(link_of(loss.type) ? loss.judged : loss.prediction).values();
  const auto prediction = network_.result(loss.prediction).values();
  const auto target = network_.result(loss.target).values();
  for (std::size_t example = 0; example < batch.size; ++example) {
    const auto own = [&](std::span<const float> all) {
      return ConstMatrix(all.subspan(example * head.units, head.units), head.columns);
    };
    meter.add({.judged = own(judged),
               .prediction = own(prediction),
               .target = own(target),
               .weight = weights.empty() ? 1 : weights[example]});
  }
}

void Evaluation::add_boxes(const Batch& batch, std::size_t head, PrecisionMeter& meter) {
  const GraphLoss& loss = heads_[head].loss;
  const Column& column =
      batch.columns.at(std::get<FeatureInput>(network_.graph().nodes[loss.target].kind).column);
  std::span<const LabelledBox> rest = column.boxes;
  for (std::size_t example = 0; example < batch.size; ++example) {
    meter.add(detectors_[head].value().detect(network_.result(loss.prediction), batch, example),
              rest.first(column.lengths[example]));
    rest = rest.subspan(column.lengths[example]);
  }
}

std::vector<HeadSums> Evaluation::sums() const {
  std::vector<HeadSums> total;
  for (const std::vector<Meters>& part : parts_) {
    std::vector<HeadSums> own;
    for (const Meters& meters : part) {
      HeadSums& head = own.emplace_back(meters.values.sums());
      head.weight = meters.weight;
      head.loss = meters.loss;
      if (meters.boxes) head.boxes = meters.boxes->sums();
    }
    add_sums(total, own);
  }
  return total;
}

}  // namespace holdfast
