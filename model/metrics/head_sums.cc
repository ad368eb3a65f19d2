#include "model/metrics/head_sums.h"

#include <algorithm>
#include <cmath>

namespace holdfast {
namespace {

/// A median needs far fewer bins than a ranking.
constexpr std::size_t kAnswersPerTargetBin = 8;
/// So that each group of a histogram of targets has bins enough.
constexpr std::size_t kMostPlacesWithSpread = 64;

void add_each(std::vector<double>& total, std::span<const double> part) {
  total.resize(std::max(total.size(), part.size()));
  for (std::size_t i = 0; i < part.size(); ++i) total[i] += part[i];
}

void add_targets(TargetSums& total, const TargetSums& part) {
  add_each(total.values, part.values);
  total.squares += part.squares;
  total.spread += part.spread;
}

void add_classes(ClassSums& total, const ClassSums& part) {
  total.hits += part.hits;
  total.top_k_hits += part.top_k_hits;
  add_each(total.actual, part.actual);
  add_each(total.said, part.said);
  add_each(total.right, part.right);
  add_each(total.counts, part.counts);
  add_each(total.yeses, part.yeses);
}

/// Room for each value of a small image. Three such arrays fit a message beside a ranking.
std::size_t most_target_places(const Head& head) { return 65'536 / head.heads; }

/// How many sums to keep: one for each unit if there is room, or else for each column, or one for
/// all.
std::size_t places_within(std::size_t most, const Head& head) {
  if (head.units <= most) return head.units;
  return head.columns <= most ? head.columns : 1;
}

/// The positions of the target from which the loss's best constant is found: 0 if it has no such
/// constant.
std::size_t places_for_loss(const Head& head) {
  if (head.loss.has_node()) return 0;
  if (head.loss.type != LossType::softmax_cross_entropy) {
    return places_within(most_target_places(head), head);
  }
  return head.columns <= head.most_places() ? head.columns : 0;
}

template <class Number>
void count_target(std::span<const Number> values, double weight, const Head& head, TargetSums& sums,
                  std::optional<HistogramBuilder>& spread) {
  const std::size_t places = sums.values.size();
  const double each = weight / static_cast<double>(values.size());
  const double share = each * static_cast<double>(places);
  double squares = 0;
  for (std::size_t first = 0; first < values.size(); first += places) {
    for (std::size_t place = 0; place < places; ++place) {
      const double value = values[first + place];
      sums.values[place] += share * value;
      squares += value * value;
    }
  }
  sums.squares += each * squares;
  if (!spread) return;
  const std::size_t groups = places_within(kMostPlacesWithSpread, head);
  for (std::size_t i = 0; i < values.size(); ++i) {
    spread->add(static_cast<std::uint32_t>(i % groups), static_cast<float>(values[i]), each);
  }
}

std::size_t best_of(std::span<const float> row) {
  return static_cast<std::size_t>(std::ranges::max_element(row) - row.begin());
}

bool is_finite(std::span<const float> row) {
  return std::ranges::all_of(row, [](float value) { return std::isfinite(value); });
}

/// How many classes the row prefers to this one. Of equals, the first is preferred.
std::size_t rank_of(std::size_t actual, std::span<const float> row) {
  std::size_t ahead = 0;
  for (std::size_t i = 0; i < row.size(); ++i) {
    if (row[i] > row[actual] || (row[i] == row[actual] && i < actual)) ++ahead;
  }
  return ahead;
}

}  // namespace

void add_sums(std::vector<HeadSums>& total, std::span<const HeadSums> part) {
  total.resize(std::max(total.size(), part.size()));
  for (std::size_t head = 0; head < part.size(); ++head) {
    HeadSums& sums = total[head];
    const HeadSums& more = part[head];
    sums.weight += more.weight;
    sums.loss += more.loss;
    add_targets(sums.targets, more.targets);
    add_targets(sums.own_targets, more.own_targets);
    sums.absolute_errors += more.absolute_errors;
    sums.squared_errors += more.squared_errors;
    add_classes(sums.classes, more.classes);
    sums.ranks.probabilities += more.ranks.probabilities;
    sums.ranks.labels += more.ranks.labels;
    sums.ranks.logits += more.ranks.logits;
    sums.ranks.has_nan |= more.ranks.has_nan;
    add_each(sums.boxes.objects, more.boxes.objects);
    sums.boxes.finds += more.boxes.finds;
  }
}

HeadMeter::HeadMeter(const Head& head)
    : head_(&head),
      wants_errors_(head.has({Metric::mse, Metric::mae, Metric::rmse})),
      wants_classes_(head.has({Metric::accuracy, Metric::top_k, Metric::precision, Metric::recall,
                               Metric::f1, Metric::pr_auc, Metric::calibration})),
      wants_ranks_(head.has({Metric::auc, Metric::pr_auc, Metric::calibration})) {
  const std::size_t places = places_within(most_target_places(head), head);
  const std::size_t target_bins = head.most_answers() / kAnswersPerTargetBin;
  sums_.targets.values.resize(places_for_loss(head));
  if (head.loss.type == LossType::mean_absolute_error || head.loss.type == LossType::huber) {
    targets_.emplace(target_bins);
  }
  if (wants_errors_) sums_.own_targets.values.resize(places);
  if (head.has({Metric::mae})) own_targets_.emplace(target_bins);
  if (head.has({Metric::auc, Metric::pr_auc})) logits_.emplace(head.most_answers());
  if (!wants_classes_) return;
  ClassSums& classes = sums_.classes;
  if (head.classes() <= head.most_places()) {
    classes.actual = classes.said = classes.right = std::vector<double>(head.classes());
  }
  if (head.classes() == 2) classes.counts.resize(2);
  if (!head.picks_class) classes.yeses.resize(places);
}

void HeadMeter::add(const Predictions& example) {
  if (!sums_.targets.values.empty()) {
    count_target(example.target.values(), example.weight, *head_, sums_.targets, targets_);
  }
  if (wants_errors_) add_errors(example);
  if (wants_classes_ && head_->picks_class) add_picks(example);
  if (wants_classes_ && !head_->picks_class) add_yes_or_no(example);
  if (wants_ranks_) add_ranks(example);
}

void HeadMeter::add_errors(const Predictions& example) {
  const std::optional<TargetUnits>& units = head_->own_units;
  const auto in_own_units = [&](ConstMatrix values, std::size_t place) -> double {
    return units ? units->restore(values.values()[place], place) : values.values()[place];
  };
  restored_.resize(head_->units);
  double absolute = 0;
  double squared = 0;
  for (std::size_t i = 0; i < restored_.size(); ++i) {
    restored_[i] = in_own_units(example.target, i);
    const double error = in_own_units(example.prediction, i) - restored_[i];
    absolute += std::abs(error);
    squared += error * error;
    if (units) restored_[i] -= units->origin(i);
  }
  const double each = example.weight / static_cast<double>(restored_.size());
  sums_.absolute_errors += each * absolute;
  sums_.squared_errors += each * squared;
  count_target<double>(restored_, example.weight, *head_, sums_.own_targets, own_targets_);
}

void HeadMeter::add_picks(const Predictions& example) {
  const double each = example.weight / static_cast<double>(example.target.rows());
  const bool wants_top_k = head_->has({Metric::top_k});
  for (std::size_t row = 0; row < example.target.rows(); ++row) {
    const std::size_t actual = best_of(example.target.row(row));
    const std::span<const float> scores = example.judged.row(row);
    if (!is_finite(scores)) {
      add_answer(actual, std::nullopt, each);
      continue;
    }
    add_answer(actual, best_of(example.prediction.row(row)), each);
    if (wants_top_k && rank_of(actual, scores) < head_->top_k) sums_.classes.top_k_hits += each;
  }
}

void HeadMeter::add_yes_or_no(const Predictions& example) {
  std::vector<double>& yeses = sums_.classes.yeses;
  const double each = example.weight / static_cast<double>(head_->units);
  for (std::size_t i = 0; i < head_->units; ++i) {
    const bool is_yes = example.target.values()[i] > 0.5F;
    if (is_yes) yeses[i % yeses.size()] += each * static_cast<double>(yeses.size());
    std::optional<std::size_t> said;
    if (std::isfinite(example.judged.values()[i]))
      said = example.prediction.values()[i] > 0.5F ? 1 : 0;
    add_answer(is_yes ? 1 : 0, said, each);
  }
}

void HeadMeter::add_answer(std::size_t actual, std::optional<std::size_t> said, double weight) {
  ClassSums& classes = sums_.classes;
  if (said == actual) classes.hits += weight;
  if (!classes.counts.empty()) ++classes.counts[actual];
  if (classes.actual.empty()) return;
  classes.actual[actual] += weight;
  if (said) classes.said[*said] += weight;
  if (said == actual) classes.right[actual] += weight;
}

// A row that picks one of two classes is one answer. Otherwise each unit is.
void HeadMeter::add_ranks(const Predictions& example) {
  const std::span<const float> logits = example.judged.values();
  const std::size_t stride = head_->picks_class && head_->columns == 2 ? 2 : 1;
  const double each =
      example.weight * static_cast<double>(stride) / static_cast<double>(logits.size());
  for (std::size_t i = stride - 1; i < logits.size(); i += stride) {
    const float logit = stride == 2 ? logits[i] - logits[i - 1] : logits[i];
    const float label = example.target.values()[i];
    sums_.ranks.probabilities += each * example.prediction.values()[i];
    sums_.ranks.labels += each * label;
    sums_.ranks.has_nan |= std::isnan(logit);
    if (logits_) logits_->add(label > 0.5F ? 1 : 0, logit, each);
  }
}

HeadSums HeadMeter::sums() const {
  HeadSums all = sums_;
  if (targets_) all.targets.spread = targets_->histogram();
  if (own_targets_) all.own_targets.spread = own_targets_->histogram();
  if (logits_) all.ranks.logits = logits_->histogram();
  return all;
}

}  // namespace holdfast
