#include "model/provider/builtin_slices.h"

#include <utility>

#include <mutex>
#include "data/segments.h"
#include "model/id_finder.h"
#include "model/provider/prefetcher.h"

namespace holdfast {
namespace {

class BuiltinSlices final : public SliceComputer {
 public:
  BuiltinSlices(const Job& job, std::unique_ptr<Trainable> model, std::vector<TableLayout> tables,
                bool prefetches)
      : job_(job), prefetches_(prefetches), model_(std::move(model)), tables_(std::move(tables)) {
    if (!job.data.follow) replace_data(open_dataset(job, Split::train));
  }

  void use_segment(const std::optional<Segment>& segment) override {
    segment_ = segment;
    replace_data(nullptr);
  }

  void read(std::size_t slot, SliceReport& slice, std::vector<Lookup>& lookups) override {
    if (!data_) replace_data(open_segment_data(job_, segment_.value(), /*is_for_scoring=*/false));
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

  std::string waiting_for() const override {
    const std::scoped_lock lock(data_mutex_);
    return data_ ? data_->waiting_for() : "";
  }

 private:
  // The old data is destroyed outside the lock, since that waits for its reads.
  void replace_data(std::unique_ptr<Dataset> data) {
    if (data && prefetches_) data = make_prefetcher(std::move(data), *model_);
    const std::scoped_lock lock(data_mutex_);
    data_.swap(data);
  }

  const Job& job_;
  bool prefetches_;
  std::optional<Segment> segment_;
  /// Held to replace `data_`, and by other threads to use it.
  mutable std::mutex data_mutex_;
  // A prefetcher uses the model until it is destroyed.
  std::unique_ptr<Trainable> model_;
  std::unique_ptr<Dataset> data_;
  std::vector<TableLayout> tables_;
  /// By slot.
  std::vector<Batch> batches_;
  IdFinder finder_;
};

}  // namespace

std::unique_ptr<SliceComputer> make_slice_computer(const Job& job, std::unique_ptr<Trainable> model,
                                                   std::vector<TableLayout> tables,
                                                   bool prefetches) {
  return std::make_unique<BuiltinSlices>(job, std::move(model), std::move(tables), prefetches);
}

}  // namespace holdfast
