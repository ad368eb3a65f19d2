#include "model/detection/precision_meter.h"

#include <cmath>
#include <optional>

#include "job/model_schema.h"

namespace holdfast {
namespace {

std::vector<double> levels_of(Metric metric) {
  if (metric == Metric::map50) return {0.5};
  return {0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95};
}

}  // namespace

PrecisionMeter::PrecisionMeter(Metric metric, std::size_t classes)
    : metric_(metric),
      levels_(levels_of(metric)),
      objects_(classes),
      finds_(classes * levels_.size(), LogitCounter(Ranking::most_bins(classes * levels_.size()))) {
}

void PrecisionMeter::add(std::span<const Detection> detections,
                         std::span<const LabelledBox> truth) {
  for (const LabelledBox& object : truth) objects_.at(object.label) += object.is_crowd ? 0 : 1;
  for (std::size_t level = 0; level < levels_.size(); ++level) {
    is_found_.assign(truth.size(), false);
    for (const Detection& found : detections) judge(found, truth, level);
  }
}

void PrecisionMeter::judge(const Detection& found, std::span<const LabelledBox> truth,
                           std::size_t level) {
  std::optional<std::size_t> best;
  double most = levels_[level];
  bool is_in_crowd = false;
  for (std::size_t place = 0; place < truth.size(); ++place) {
    const LabelledBox& object = truth[place];
    if (object.label != found.label || is_found_[place]) continue;
    if (object.is_crowd) {
      const double inside = intersection(found.box, object.box).area() / found.box.area();
      is_in_crowd = is_in_crowd || inside >= levels_[level];
    } else if (const double shared = overlap(found.box, object.box); shared >= most) {
      most = shared;
      best = place;
    }
  }
  if (!best && is_in_crowd) return;
  if (best) is_found_[*best] = true;
  const double score = found.score;
  finds_.at((found.label * levels_.size()) + level)
      .add(static_cast<float>(std::log(score / (1 - score))), best.has_value(), 1);
}

Score PrecisionMeter::score() const {
  Score result{.name = std::string(name_of(metric_))};
  for (std::size_t place = 0; place < finds_.size(); ++place) {
    result.rankings.push_back(
        {.objects = objects_[place / levels_.size()], .finds = finds_[place].histogram()});
  }
  return result;
}

}  // namespace holdfast
