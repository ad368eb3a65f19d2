#include "model/metrics/metrics.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/base/error.h"
#include "model/detection/precision_meter.h"
#include "model/metrics/baseline.h"

namespace holdfast {
namespace {

constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();
/// A constant model may beat its baseline by this share of it through rounding alone.
constexpr double kRounding = 1e-6;

double ratio(double sum, double divisor) { return divisor != 0 ? sum / divisor : kUndefined; }

/// A score for which higher is better. `baseline` may be NaN.
Score merit(double value, double baseline = kUndefined) {
  if (std::isnan(baseline)) return {.value = value};
  return {
      .value = value, .baseline = baseline, .beats_baseline = value > baseline * (1 + kRounding)};
}

Score error(double value, double baseline) {
  if (std::isnan(baseline)) return {.value = value};
  return {
      .value = value, .baseline = baseline, .beats_baseline = value < baseline * (1 - kRounding)};
}

/// The positive class. There is none if there are more than two classes and the job names none.
std::optional<std::size_t> positive_of(const Head& head, const ClassSums& sums) {
  if (head.positive || sums.counts.empty()) return head.positive;
  return std::size_t{sums.counts[1] <= sums.counts[0]};
}

/// Precision, recall or F1.
double of_class(Metric metric, double right, double said, double actual) {
  if (metric == Metric::f1) return ratio(2 * right, said + actual);
  return ratio(right, metric == Metric::precision ? said : actual);
}

/// Precision, recall or F1 as a mean over the classes that occur as a label or a prediction. An
/// undefined value counts as 0.
Score macro_average(Metric metric, const ClassSums& sums, double weight) {
  double total = 0;
  double met = 0;
  double present = 0;
  for (std::size_t i = 0; i < sums.actual.size(); ++i) {
    if (sums.actual[i] > 0) ++present;
    if (sums.actual[i] + sums.said[i] > 0) ++met;
    if (sums.right[i] > 0) total += of_class(metric, sums.right[i], sums.said[i], sums.actual[i]);
  }
  const double commonest = std::ranges::max(sums.actual);
  return merit(ratio(total, met), ratio(of_class(metric, commonest, weight, commonest), present));
}

Score retrieval_score(Metric metric, const Head& head, const HeadSums& sums) {
  const ClassSums& classes = sums.classes;
  const std::optional<std::size_t> positive = positive_of(head, classes);
  if (!positive) return macro_average(metric, classes, sums.weight);
  const double actual = classes.actual.at(*positive);
  // Always saying yes has a recall of 1, which no model could beat.
  const bool has_baseline = metric != Metric::recall && actual > 0;
  Score score = merit(of_class(metric, classes.right[*positive], classes.said[*positive], actual),
                      has_baseline ? of_class(metric, actual, sums.weight, actual) : kUndefined);
  score.positive = head.class_name(*positive);
  return score;
}

/// The ties, with those likeliest to be of the class `positive` first.
std::vector<Tie> ranking_of(const RankSums& sums, std::size_t positive) {
  std::vector<Tie> ties =
      ties_of(falling(sums.logits.bins), [&](const Histogram::Bin& bin, Tie& tie) {
        (bin.group == positive ? tie.positive : tie.negative) += bin.weight;
      });
  if (positive == 0) std::ranges::reverse(ties);
  return ties;
}

Score roc_area(const RankSums& sums) {
  Tie above;
  double ordered = 0;
  for (const Tie& tie : ranking_of(sums, 1)) {
    ordered += tie.negative * (above.positive + (tie.positive / 2));
    above.positive += tie.positive;
    above.negative += tie.negative;
  }
  const double pairs = above.positive * above.negative;
  return merit(sums.has_nan ? kUndefined : ratio(ordered, pairs), pairs > 0 ? 0.5 : kUndefined);
}

/// As scikit-learn's: the mean of the precision at each positive example.
Score average_precision(const RankSums& sums, std::size_t positive) {
  double found = 0;
  double tried = 0;
  double precisions = 0;
  for (const Tie& tie : ranking_of(sums, positive)) {
    found += tie.positive;
    tried += tie.positive + tie.negative;
    if (tie.positive > 0) precisions += tie.positive * found / tried;
  }
  return merit(sums.has_nan ? kUndefined : ratio(precisions, found),
               found > 0 ? found / tried : kUndefined);
}

Score calibration_of(const HeadSums& sums, std::size_t positive) {
  const RankSums& ranks = sums.ranks;
  return merit(positive == 1
                   ? ratio(ranks.probabilities, ranks.labels)
                   : ratio(sums.weight - ranks.probabilities, sums.weight - ranks.labels));
}

/// PR-AUC or calibration. With more than two classes each unit is an answer, and yes is positive.
Score probability_score(Metric metric, const Head& head, const HeadSums& sums) {
  const bool has_two = head.classes() == 2;
  const std::size_t positive = has_two ? positive_of(head, sums.classes).value_or(1) : 1;
  Score score = metric == Metric::pr_auc ? average_precision(sums.ranks, positive)
                                         : calibration_of(sums, positive);
  if (has_two) score.positive = head.class_name(positive);
  return score;
}

Score loss_of(const Head& head, const HeadSums& sums) {
  return error(ratio(sums.loss, sums.weight),
               sums.weight > 0 ? constant_loss(head, sums) : kUndefined);
}

Score score_of(Metric metric, const Head& head, const HeadSums& sums) {
  const auto mean = [&](double sum) { return ratio(sum, sums.weight); };
  switch (metric) {
    case Metric::accuracy:
      return merit(mean(sums.classes.hits), constant_accuracy(head, sums, 1));
    case Metric::top_k:
      return merit(mean(sums.classes.top_k_hits), constant_accuracy(head, sums, head.top_k));
    case Metric::mse:
      return error(mean(sums.squared_errors),
                   constant_squared_error(sums.own_targets, sums.weight));
    case Metric::rmse:
      return error(std::sqrt(mean(sums.squared_errors)),
                   std::sqrt(constant_squared_error(sums.own_targets, sums.weight)));
    case Metric::mae:
      return error(mean(sums.absolute_errors),
                   constant_absolute_error(sums.own_targets, sums.weight));
    case Metric::precision:
    case Metric::recall:
    case Metric::f1:
      return retrieval_score(metric, head, sums);
    case Metric::auc:
      return roc_area(sums.ranks);
    case Metric::pr_auc:
    case Metric::calibration:
      return probability_score(metric, head, sums);
    case Metric::map50:
    case Metric::map: {
      // A detector's constant answer is that there is nothing to see.
      const double value = mean_average_precision(metric, sums.boxes);
      return merit(value, std::isnan(value) ? kUndefined : 0);
    }
    case Metric::log_loss:
      break;
  }
  // The loss is taken from logits, so it needs no clipping.
  return loss_of(head, sums);
}

}  // namespace

std::vector<Score> scores_of(std::span<const Head> heads, std::span<const HeadSums> sums) {
  expect(heads.size() == sums.size(), "each head has its sums");
  std::vector<Score> scores(1);
  double loss = 0;
  double baseline = 0;
  for (std::size_t number = 0; number < heads.size(); ++number) {
    const Head& head = heads[number];
    const Score own = loss_of(head, sums[number]);
    loss += head.loss.factor * own.value;
    baseline += head.loss.factor * own.baseline.value_or(kUndefined);
    if (heads.size() > 1) scores.emplace_back(own).name = head.name + "_loss";
    for (const auto& [metric, name] : head.metrics) {
      scores.emplace_back(score_of(metric, head, sums[number])).name = name;
    }
  }
  scores.front() = error(loss, baseline);
  scores.front().name = "loss";
  return scores;
}

Goal goal_of(std::string_view score) {
  if (score.ends_with("calibration")) return Goal::approach_one;
  const bool is_error = score.ends_with("loss") || score.ends_with("mse") || score.ends_with("mae");
  return is_error ? Goal::minimize : Goal::maximize;
}

}  // namespace holdfast
