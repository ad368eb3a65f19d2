#include "compute/cuda/workbench.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"

namespace holdfast {

GpuIndex gpu_index(std::size_t count) {
  if (count > kMostGpuValues) {
    throw Error(fmt::format("a GPU takes tensors of up to {} values, and this model has one of {}",
                            kMostGpuValues, count));
  }
  return static_cast<GpuIndex>(count);
}

class Workbench::Array final : public DeviceArray {
 public:
  Array(Workbench& bench, std::size_t count)
      : bench_(bench),
        memory_(bench.gpu(), GpuPlace::device, std::max(gpu_index(count), 1U) * sizeof(float)),
        values_(reinterpret_cast<float*>(memory_.data()), count) {
    if (count == 0) return;
    bench.gpu().zero(values_.data(), values_.size_bytes());
    // Or the zeros might land on what `upload_ahead` has brought.
    bench.gpu().record(bench.cleared_, GpuQueue::compute);
    bench.gpu().hold_back(GpuQueue::upload, bench.cleared_);
    bench.arrays_.emplace(values_.data() + count, values_.data());
  }
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() override {
    if (!values_.empty()) bench_.arrays_.erase(values_.data() + values_.size());
  }

  std::span<float> values() override { return values_; }

 private:
  Workbench& bench_;
  GpuMemory memory_;
  std::span<float> values_;
};

Workbench::Workbench(std::unique_ptr<Accelerator> gpu, FactorType factors, std::size_t chunk_bytes)
    : gpu_(std::move(gpu)),
      factors_(factors),
      in_order_(*gpu_, GpuQueue::compute, chunk_bytes),
      ahead_(*gpu_, GpuQueue::upload, chunk_bytes),
      uploaded_(gpu_->make_event()),
      cleared_(gpu_->make_event()),
      downloads_(*gpu_, chunk_bytes) {}

std::unique_ptr<DeviceArray> Workbench::allocate(std::size_t count) {
  return std::make_unique<Array>(*this, count);
}

// A GPU reports a stray pointer later, and without saying whose it was.
bool Workbench::is_on_device(std::span<const float> values) const {
  if (values.empty()) return false;
  const auto array = arrays_.lower_bound(values.data() + values.size());
  expect(array != arrays_.end() && !std::less()(values.data(), array->second),
         "a GPU computes in its own memory");
  return true;
}

void* Workbench::take_slot(std::size_t bytes) {
  if (slots_taken_ == slots_.size()) slots_.emplace_back();
  Slot& slot = slots_[slots_taken_++];
  if (!slot.memory || slot.bytes < bytes) {
    // Growing waits for the GPU, and the next batch may be a little longer again.
    slot.bytes = bytes + (bytes / 8) + 1;
    slot.memory.emplace(*gpu_, GpuPlace::device, slot.bytes);
  }
  return slot.memory->data();
}

GpuNumbers Workbench::factors_at(std::span<const float> values, Scratch& scratch) {
  if (factors_ == FactorType::fp32) return numbers_at(values);
  const GpuNumbers rounded = scratch.take(values.size(), factors_);
  launch(values.size(), ConvertKernel{numbers_at(values), rounded});
  return rounded;
}

// It depends on the shape alone, and not on the GPU, because it decides the rounding.
GpuIndex Workbench::parts_for(std::size_t rows, std::size_t columns) {
  constexpr std::size_t kThreadsToFillAGpu = 1U << 17U;
  constexpr std::size_t kLeastRowsEach = 16;
  constexpr std::size_t kMostParts = 1U << 14U;
  return gpu_index(std::clamp<std::size_t>(
      std::min(rows / kLeastRowsEach, kThreadsToFillAGpu / columns), 1, kMostParts));
}

void Workbench::sum_columns(const ColumnTerms& terms, std::size_t rows, std::size_t columns,
                            const ColumnTotals& totals) {
  Scratch scratch(*this);
  const GpuIndex parts = parts_for(rows, columns);
  auto* partials = scratch.take<double>(parts * columns);
  launch(parts * columns,
         PartialSumsKernel{terms, gpu_index(rows), gpu_index(columns), parts, partials});
  launch(columns, TotalsKernel{partials, parts, gpu_index(columns), totals});
}

void Workbench::upload(std::span<const float> from, std::span<float> to) {
  expect(from.size() == to.size(), "a copy is as long as its original");
  in_order_.send(std::as_bytes(from), at(to));
}

void Workbench::upload_ahead(std::span<const float> from, std::span<float> to) {
  expect(from.size() == to.size(), "a copy is as long as its original");
  ahead_.send(std::as_bytes(from), at(to));
  gpu_->record(uploaded_, GpuQueue::upload);
  gpu_->hold_back(GpuQueue::compute, uploaded_);
}

}  // namespace holdfast
