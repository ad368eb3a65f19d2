#include "model/evaluation.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "compute/cpu/cpu_device.h"
#include "job/model_schema.h"
#include "model/graph.h"

namespace holdfast {
namespace {

template <class Measure>
double mean_over_elements(ConstMatrix prediction, ConstMatrix target, Measure measure) {
  double sum = 0;
  for (std::size_t i = 0; i < target.values().size(); ++i) {
    sum += measure(prediction.values()[i], target.values()[i]);
  }
  return sum / static_cast<double>(target.values().size());
}

std::ptrdiff_t best_of(std::span<const float> row) {
  return std::ranges::max_element(row) - row.begin();
}

/// Each unit answers yes or no under a sigmoid, or when it is alone. Otherwise a row picks a class.
double accuracy(LossType loss, ConstMatrix prediction, ConstMatrix target) {
  if (loss == LossType::sigmoid_cross_entropy || prediction.columns() == 1) {
    return mean_over_elements(prediction, target,
                              [](double p, double t) { return (p > 0.5) == (t > 0.5) ? 1 : 0; });
  }
  double hits = 0;
  for (std::size_t row = 0; row < target.rows(); ++row) {
    if (best_of(prediction.row(row)) == best_of(target.row(row))) ++hits;
  }
  return hits / static_cast<double>(target.rows());
}

double mean_of(Metric metric, LossType loss, ConstMatrix prediction, ConstMatrix target) {
  switch (metric) {
    case Metric::mse:
      return mean_over_elements(prediction, target,
                                [](double p, double t) { return (p - t) * (p - t); });
    case Metric::mae:
      return mean_over_elements(prediction, target,
                                [](double p, double t) { return std::abs(p - t); });
    default:
      break;
  }
  return accuracy(loss, prediction, target);
}

}  // namespace

Evaluation::Evaluation(const Job& job)
    : device_(make_cpu_device(job.train.threads)), network_(build_graph(job), *device_) {
  for (const Metric metric : job.model.metrics) {
    if (metric > Metric::mae)
      throw InputError(std::string(name_of(metric)) + " cannot be measured yet");
    totals_.push_back({.metric = metric});
  }
}

void Evaluation::add(const Batch& batch, std::span<const float> weights,
                     std::span<Lookup> /*lookups*/) {
  if (batch.size == 0) return;
  loss_ += network_.evaluate(batch, weights);
  examples_ += batch.size;

  const Graph& graph = network_.graph();
  const ConstMatrix prediction = network_.result(graph.prediction);
  const ConstMatrix target(network_.result(graph.target).values(), prediction.columns());
  const std::span<const float> each = network_.example_weights(batch);
  const std::size_t groups = std::max<std::size_t>(each.size(), 1);
  for (std::size_t group = 0; group < groups; ++group) {
    const auto part = [&](ConstMatrix all) {
      const std::size_t size = all.values().size() / groups;
      return ConstMatrix(all.values().subspan(group * size, size), all.columns());
    };
    const double weight = each.empty() ? static_cast<double>(batch.size) : each[group];
    weight_ += weight;
    for (Total& total : totals_) {
      total.sum += mean_of(total.metric, graph.loss, part(prediction), part(target)) * weight;
    }
  }
}

std::vector<std::pair<std::string, double>> Evaluation::results() const {
  std::vector<std::pair<std::string, double>> results{{"loss", loss_ / weight_}};
  for (const Total& total : totals_)
    results.emplace_back(name_of(total.metric), total.sum / weight_);
  return results;
}

}  // namespace holdfast
