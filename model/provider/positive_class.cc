#include "model/provider/positive_class.h"

#include <algorithm>

#include "data/dataset.h"
#include "model/metrics/head.h"

namespace holdfast {

void settle_positive_class(Job& job) {
  constexpr std::uint32_t kBatch = 256;
  constexpr std::size_t kMostExamples = 4096;
  // With several losses, the name would count for every head that has such a class.
  if (!job.model.positive.empty() || !job.model.other_losses.empty()) return;
  const auto target = std::ranges::find(job.features, job.model.loss.target, &FeatureSpec::name);
  if (target == job.features.end() || !std::holds_alternative<ClassFeature>(target->kind)) return;
  const Head head = heads_of(job, build_graph(job)).front();
  if (head.positive || head.classes() != 2 ||
      !head.has(
          {Metric::precision, Metric::recall, Metric::f1, Metric::pr_auc, Metric::calibration})) {
    return;
  }

  Job shuffled = job;
  shuffled.data.shuffle = true;
  shuffled.seed = 0;
  const std::unique_ptr<Dataset> data = open_dataset(shuffled, Split::train);
  std::size_t examples = 0;
  std::size_t ones = 0;
  Batch batch;
  for (Cursor at; !at.dry && examples < kMostExamples; examples += batch.size) {
    at = data->read({.lane = lane_at(0), .lanes = 1, .examples = kBatch, .from = at}, batch);
    ones += std::ranges::count(batch.columns.at(target - job.features.begin()).classes, 1);
  }
  job.model.positive = head.class_name(2 * ones <= examples ? 1 : 0);
}

}  // namespace holdfast
