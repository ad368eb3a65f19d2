#include "worker/segment_weights.h"

#include <algorithm>

#include "checkpoint/initial_checkpoint.h"
#include "checkpoint/loaded_weights.h"

namespace holdfast {
namespace {

class SeededWeights final : public WeightReader {
 public:
  explicit SeededWeights(const ProcessConfig& config)
      : dense_(seeded_weights(config.job, config.model.layout)) {}

  std::span<const float> dense() const override { return dense_; }
  std::size_t batches_at_once() const override { return 1; }
  void look_up(std::span<std::vector<Lookup>> batches) override {
    for (std::vector<Lookup>& lookups : batches) {
      for (Lookup& lookup : lookups) std::ranges::fill(lookup.rows, 0.0F);
    }
  }

 private:
  std::vector<float> dense_;
};

class ServedWeights final : public WeightReader {
 public:
  ServedWeights(SavedWeights saved, const ParameterLayout& layout, ServerRows& rows)
      : saved_(std::move(saved), layout, 0), rows_(rows) {}

  std::span<const float> dense() const override { return saved_.dense(); }
  std::size_t batches_at_once() const override { return saved_.batches_at_once(); }
  void look_up(std::span<std::vector<Lookup>> batches) override {
    while (!batches.empty() && rows_.look_up(batches.front())) batches = batches.subspan(1);
    if (!batches.empty()) saved_.look_up(batches);
  }

 private:
  LoadedWeights saved_;
  ServerRows& rows_;
};

}  // namespace

std::unique_ptr<WeightReader> open_segment_weights(const Context& context, Step step,
                                                   ServerRows& rows) {
  const ModelDescription& model = context.config.model;
  if (step == 0 && !model.has_initial_checkpoint)
    return std::make_unique<SeededWeights>(context.config);
  return std::make_unique<ServedWeights>(
      SavedWeights::of_checkpoint(context.store, read_manifest(context.store, step), model.layout),
      model.layout, rows);
}

}  // namespace holdfast
