#include "model/metrics.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "job/model_schema.h"

namespace holdfast {
namespace {

/// Whether it judges answers of yes or no.
bool is_binary(Metric metric) {
  return metric == Metric::auc || metric == Metric::precision || metric == Metric::recall ||
         metric == Metric::calibration;
}

template <class Term>
double mean_over_elements(ConstMatrix prediction, ConstMatrix target, Term term) {
  double sum = 0;
  for (std::size_t i = 0; i < target.values().size(); ++i) {
    sum += term(prediction.values()[i], target.values()[i]);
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

}  // namespace

bool is_of_boxes(Metric metric) { return metric == Metric::map50 || metric == Metric::map; }

void require_measurable(Metric metric, const Graph& graph) {
  if (is_of_boxes(metric) != (graph.loss().type == LossType::ssd)) {
    throw InputError(fmt::format("model.metrics: {} {}", name_of(metric),
                                 is_of_boxes(metric)
                                     ? "judges boxes, so it needs ssd as the first loss"
                                     : "cannot judge boxes; a detector has map50 and map"));
  }
  if (!is_binary(metric) && metric != Metric::log_loss) return;
  if (graph.loss().type == LossType::mean_squared_error) {
    throw InputError(fmt::format(
        "model.metrics: {} judges probabilities, so it needs a cross-entropy as the loss",
        name_of(metric)));
  }
  const GraphNode& output = graph.nodes[graph.loss().prediction];
  if (is_binary(metric) && graph.loss().type == LossType::softmax_cross_entropy &&
      output.shape.back() != 2) {
    throw InputError(fmt::format("model.metrics: {} is for two classes, and {} has {}",
                                 name_of(metric), label(output), output.shape.back()));
  }
}

void MetricMeter::add(const Predictions& some) {
  const auto add_elements = [&](auto term) {
    add_mean(mean_over_elements(some.prediction, some.target, term), some.weight);
  };
  if (is_binary(metric_)) {
    add_answers(some);
  } else if (metric_ == Metric::accuracy) {
    add_mean(accuracy(loss_, some.prediction, some.target), some.weight);
  } else if (metric_ == Metric::mse) {
    add_elements([](double p, double t) { return (p - t) * (p - t); });
  } else if (metric_ == Metric::mae) {
    add_elements([](double p, double t) { return std::abs(p - t); });
  }
}

void MetricMeter::add_mean(double mean, double weight) {
  sum_ += mean * weight;
  divisor_ += weight;
}

// Each unit of a sigmoid is an answer. A softmax gives one for each row: whether it is class 1.
void MetricMeter::add_answers(const Predictions& some) {
  const std::span<const float> logits = some.judged.values();
  const std::size_t stride = loss_ == LossType::softmax_cross_entropy ? 2 : 1;
  const double weight =
      some.weight * static_cast<double>(stride) / static_cast<double>(logits.size());
  for (std::size_t i = stride - 1; i < logits.size(); i += stride) {
    add_answer(stride == 2 ? logits[i] - logits[i - 1] : logits[i], some.prediction.values()[i],
               some.target.values()[i], weight);
  }
}

void MetricMeter::add_answer(float logit, double probability, double label, double weight) {
  const bool is_positive = label > 0.5;
  const bool says_positive = probability > 0.5;
  if (metric_ == Metric::auc) {
    logits_.add(logit, is_positive, weight);
  } else if (metric_ == Metric::calibration) {
    sum_ += probability * weight;
    divisor_ += label * weight;
  } else if (metric_ == Metric::precision ? says_positive : is_positive) {
    add_mean(is_positive && says_positive ? 1 : 0, weight);
  }
}

Score MetricMeter::score(const Score& loss) const {
  // The loss has no penalty in it, and is taken from logits, so it needs no clipping.
  Score result = metric_ == Metric::log_loss
                     ? loss
                     : Score{.sum = sum_, .divisor = divisor_, .logits = logits_.histogram()};
  result.name = name_of(metric_);
  return result;
}

}  // namespace holdfast
