#include "compute/cuda/gpu_update.h"

#include <algorithm>

#include "compute/cuda/gpu_memory.h"
#include "compute/cuda/kernel.h"
#include "core/base/error.h"

namespace holdfast {
namespace {

/// Collects the tensors of one launch.
class UpdateLaunch {
 public:
  UpdateLaunch(Accelerator& gpu, GpuQueue queue) : gpu_(gpu), queue_(queue) {}

  void add(const UpdateRule& rule, const UpdateRuns& runs) {
    check_update(rule, runs);
    expect(rule.kind != UpdateRule::Kind::rowwise_adagrad, "a dense tensor has no rows");
    const std::size_t count = runs.weights.size();
    if (count == 0) return;
    if (!can_take(rule, runs)) send();
    if (size_ == 0) {
      kernel_.gradient_sum = runs.gradient_sum.data();
      kernel_.weights = runs.weights.data();
      kernel_.next_weights = runs.next_weights.data();
      kernel_.m = runs.m.data();
      kernel_.v = runs.v.data();
      kernel_.extra = runs.extra.data();
    }
    for (const std::span<const float> run : std::initializer_list<std::span<const float>>{
             runs.gradient_sum, runs.weights, runs.next_weights, runs.m, runs.v, runs.extra}) {
      address_on(gpu_, run);
    }
    const std::size_t place = place_of(rule);
    if (place == rules_) {
      kernel_.rules[rules_++] = {rule, rule.uses_m(), rule.uses_v(), rule.uses_extra()};
    }
    if (size_ == 0 || kernel_.rule_of[kernel_.tensors - 1] != place) {
      kernel_.starts[kernel_.tensors] = gpu_index(size_);
      kernel_.rule_of[kernel_.tensors++] = static_cast<std::uint8_t>(place);
    }
    size_ += count;
  }

  void send() {
    if (size_ > 0) gpu_.launch(queue_, {.function = kernel_, .count = gpu_index(size_)});
    kernel_.tensors = 0;
    size_ = rules_ = 0;
  }

 private:
  std::size_t place_of(const UpdateRule& rule) const {
    const auto known = std::span(kernel_.rules).first(rules_);
    return std::ranges::find(known, rule, &UpdateKernel::Rule::numbers) - known.begin();
  }

  bool can_take(const UpdateRule& rule, const UpdateRuns& runs) const {
    const auto follows = [&](std::span<const float> run, const float* start) {
      return start != nullptr && run.data() == start + size_;
    };
    return size_ % kQuadSize == 0 && kernel_.tensors < UpdateKernel::kMostTensors &&
           place_of(rule) < UpdateKernel::kMostRules &&
           follows(runs.gradient_sum, kernel_.gradient_sum) &&
           follows(runs.weights, kernel_.weights) &&
           follows(runs.next_weights, kernel_.next_weights) &&
           (!rule.uses_m() || follows(runs.m, kernel_.m)) &&
           (!rule.uses_v() || follows(runs.v, kernel_.v)) &&
           (!rule.uses_extra() || follows(runs.extra, kernel_.extra));
  }

  Accelerator& gpu_;
  GpuQueue queue_;
  UpdateKernel kernel_{};
  std::size_t size_ = 0;
  std::size_t rules_ = 0;
};

}  // namespace

void update_on_gpu(Accelerator& gpu, GpuQueue queue, std::span<const TensorUpdate> tensors) {
  UpdateLaunch launch(gpu, queue);
  for (const auto& [rule, runs] : tensors) launch.add(rule, runs);
  launch.send();
}

}  // namespace holdfast
