#include "model/provider/builtin_slices.h"

#include <utility>

#include "model/id_finder.h"
#include "model/provider/prefetcher.h"

namespace holdfast {
namespace {

class BuiltinSlices final : public SliceComputer {
 public:
  BuiltinSlices(std::unique_ptr<Dataset> data, std::unique_ptr<Trainable> model,
                std::vector<TableLayout> tables)
      : model_(std::move(model)), data_(std::move(data)), tables_(std::move(tables)) {}

  void read(std::size_t slot, SliceReport& slice, std::vector<Lookup>& lookups) override {
    if (slot >= batches_.size()) batches_.resize(slot + 1);
    Batch& batch = batches_[slot];
    batch.size = 0;
    slice.next = data_->read(slice.request, batch);
    slice.examples = static_cast<std::uint32_t>(batch.size);
    slice.omitted = batch.omitted;
    slice.damage = batch.damage;
    finder_.find(tables_, batch, lookups);
  }

  void hold_weights(std::span<const float> weights, Step /*version*/) override {
    model_->hold_weights(weights);
  }

  void start(std::size_t slot, RandomKey noise, std::span<const float> weights,
             std::span<Lookup> lookups, std::span<float> gradient) override {
    model_->start(batches_[slot], noise, weights, lookups, gradient);
  }

  std::size_t backward_to(std::size_t offset) override { return model_->backward_to(offset); }

  void finish(SliceReport& slice) override {
    const SliceLoss loss = model_->finish();
    slice.loss = loss.loss;
    slice.weight = loss.weight;
  }

  std::string waiting_for() const override { return data_->waiting_for(); }

 private:
  // A prefetcher uses the model until it is destroyed.
  std::unique_ptr<Trainable> model_;
  std::unique_ptr<Dataset> data_;
  std::vector<TableLayout> tables_;
  /// By slot.
  std::vector<Batch> batches_;
  IdFinder finder_;
};

}  // namespace

std::unique_ptr<SliceComputer> make_slice_computer(std::unique_ptr<Dataset> data,
                                                   std::unique_ptr<Trainable> model,
                                                   std::vector<TableLayout> tables,
                                                   bool prefetches) {
  if (prefetches) data = make_prefetcher(std::move(data), *model);
  return std::make_unique<BuiltinSlices>(std::move(data), std::move(model), std::move(tables));
}

}  // namespace holdfast
