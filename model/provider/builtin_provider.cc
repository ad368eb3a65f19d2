#include "model/provider/builtin_provider.h"

#include <utility>

#include "checkpoint/frozen_file.h"
#include "core/base/hash.h"
#include "core/job/features.h"
#include "data/features/label_map.h"
#include "data/segments.h"
#include "data/survey.h"
#include "model/metrics/metrics.h"
#include "model/model_json.h"
#include "model/provider/builtin_evaluator.h"
#include "model/provider/builtin_slices.h"
#include "model/warm_start/warm_start.h"

namespace holdfast {
namespace {

std::vector<CounterName> counters_of(const Job& job) {
  if (!has_boxes(job)) return {};
  std::vector<CounterName> names(2);
  names[kBoxesWithoutArea] = {"boxes_without_area", "box without area", "boxes without area"};
  names[kImagesWithoutBoxes] = {"images_without_boxes", "image without boxes",
                                "images without boxes"};
  return names;
}

/// A digest of the features, the layers and perhaps the metrics, without what only prediction uses.
std::uint64_t digest_scored_part(Job job, bool with_metrics) {
  forget_learnt(job);
  job.model.outputs = {job.model.loss.input};
  if (!with_metrics) job.model.metrics.clear();
  return hash_text(model_json(job));
}

class BuiltinProvider final : public Provider {
 public:
  BuiltinProvider(Job job, std::optional<ModelGpu> gpu)
      : job_(std::move(job)), gpu_(std::move(gpu)) {}

  ModelDescription describe() const override {
    return {.layout = describe_model(job_).layout,
            .has_initial_checkpoint = !job_.init.from.empty(),
            .model_json = model_json(job_),
            .counters = counters_of(job_),
            .has_eval_data = job_.data.has_eval(),
            .goal = goal_of(job_.eval.monitor),
            .scoring_digest = digest_scored_part(job_, false),
            .metrics_digest = digest_scored_part(job_, true)};
  }

  void require_same_data(const Recipe& saved, const Recipe& wanted) const override {
    require_same_labels(saved.job, wanted.job);
    if (wanted.job.data.follow) return;  // The master compares each segment with the list.
    require_same_files(saved.job.data.train, wanted.job.data.train);
    holdfast::require_same_data(saved.train_files, wanted.train_files);
  }

  void write_initial_weights(Store& store, const Recipe& recipe) const override {
    write_origin(store, recipe);
  }

  std::unique_ptr<SliceComputer> open_training(const Store& store) const override {
    ParameterLayout layout = describe_model(job_).layout;
    std::unique_ptr<Trainable> model = make_trainable(job_, read_frozen(store, layout), gpu_);
    // A GPU leaves the host's cores free to read. With tables the worker reads ahead itself.
    const bool prefetches = gpu_ && layout.tables.empty();
    return make_slice_computer(job_, std::move(model), std::move(layout.tables), prefetches);
  }

  std::unique_ptr<PartEvaluator> open_evaluation() const override {
    return make_part_evaluator(job_, open_dataset(job_, Split::eval));
  }

  std::unique_ptr<PartEvaluator> open_segment(const Segment& segment) const override {
    return make_part_evaluator(job_, open_segment_data(job_, segment, /*is_for_scoring=*/true));
  }

  std::vector<Score> score(std::span<const std::vector<std::byte>> sums) const override {
    return score_sums(job_, sums);
  }

 private:
  Job job_;

  std::optional<ModelGpu> gpu_;
};

}  // namespace

std::unique_ptr<Provider> make_builtin_provider(Job job, std::optional<ModelGpu> gpu) {
  return std::make_unique<BuiltinProvider>(std::move(job), std::move(gpu));
}

}  // namespace holdfast
