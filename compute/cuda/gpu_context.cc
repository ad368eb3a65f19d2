#include "compute/cuda/gpu_context.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"

namespace holdfast {

class GpuContext::Array final : public DeviceArray {
 public:
  Array(GpuContext& context, std::size_t count)
      : context_(context),
        memory_(context.gpu(), GpuPlace::device, std::max(gpu_index(count), 1U) * sizeof(float)),
        values_(reinterpret_cast<float*>(memory_.data()), count) {
    if (count == 0) return;
    context.gpu().zero(GpuQueue::compute, values_.data(), values_.size_bytes());
    // Uploads wait for the clearing, or the zeros might land on what `upload_ahead` has brought.
    context.gpu().record(context.cleared_, GpuQueue::compute);
    context.gpu().make_queue_wait(GpuQueue::upload, context.cleared_);
    context.conversions_.watch(values_);
  }
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() override { context_.conversions_.unwatch(values_); }

  std::span<float> values() override { return values_; }

 private:
  GpuContext& context_;
  GpuMemory memory_;
  std::span<float> values_;
};

GpuContext::GpuContext(std::shared_ptr<Accelerator> gpu, FactorType factors, Log log,
                       std::size_t chunk_bytes)
    : gpu_(std::move(gpu)),
      factors_(factors),
      log_(std::move(log)),
      conversions_(*gpu_),
      in_order_(*gpu_, GpuQueue::compute, chunk_bytes),
      ahead_(*gpu_, GpuQueue::upload, chunk_bytes),
      uploaded_(gpu_->make_event()),
      cleared_(gpu_->make_event()),
      downloads_(*gpu_, GpuQueue::compute, GpuQueue::download, chunk_bytes) {}

std::unique_ptr<DeviceArray> GpuContext::allocate(std::size_t count) {
  return std::make_unique<Array>(*this, count);
}

void* GpuContext::take_slot(std::size_t bytes) {
  if (slots_taken_ == slots_.size()) slots_.emplace_back();
  Slot& slot = slots_[slots_taken_++];
  if (!slot.memory || slot.bytes < bytes) {
    // Growing waits for the GPU, and the next batch may be a little longer again.
    slot.bytes = bytes + (bytes / 8) + 1;
    slot.memory.emplace(*gpu_, GpuPlace::device, slot.bytes);
  }
  return slot.memory->data();
}

GpuNumbers GpuContext::factors_at(std::span<const float> values, Scratch& scratch) {
  const GpuNumbers own = numbers_at(values);
  if (factors_ == FactorType::fp32 && is_aligned(own.data)) return own;
  return converted(values, {}, values.size(), scratch,
                   [&](GpuNumbers room) { launch(values.size(), ConvertKernel{own, room}); });
}

void GpuContext::hold(std::span<const float> values) {
  conversions_.unwatch(std::exchange(held_, values));
  conversions_.watch(held_);
}

// Read column by column, each matrix is its own transpose. So BLAS is asked for right·left.
void GpuContext::matmul(const void* left, const void* right, Transpose transpose,
                        const MatmulExtents& extents, float* product) {
  const auto& [rows, inner, columns, count] = extents;
  gpu_->matmul({.type = factors_,
                .transposes_a = transpose == Transpose::right,
                .transposes_b = transpose == Transpose::left,
                .m = static_cast<int>(columns),
                .n = static_cast<int>(rows),
                .k = static_cast<int>(inner),
                .a = right,
                .lda = static_cast<int>(transpose == Transpose::right ? inner : columns),
                .b = left,
                .ldb = static_cast<int>(transpose == Transpose::left ? rows : inner),
                .c = product,
                .count = static_cast<int>(count)});
}

// The parts depend on the shape alone, and not on the GPU, because they decide the rounding.
void GpuContext::sum_bands(const ColumnTerms& terms, std::size_t size, std::size_t columns,
                           const ColumnTotals& totals) {
  constexpr std::size_t kBlocksToFillAGpu = 384;
  constexpr std::size_t kLeastRowsEach = std::size_t{kBlockRows} * kQuadSize;
  const std::size_t blocks = (columns + kBlockColumns - 1) / kBlockColumns;
  const GpuIndex parts = gpu_index(std::max<std::size_t>(
      std::min(size / columns / kLeastRowsEach, kBlocksToFillAGpu / blocks), 1));
  const GpuIndex width = gpu_index(columns);
  Scratch scratch(*this);
  QuadSums* partials =
      parts > 1 ? scratch.take<QuadSums>(std::size_t{parts} * QuadPlace::in(width)) : nullptr;
  launch(parts * blocks, PartialSumsKernel{terms, gpu_index(size), width, parts, partials, totals});
  if (parts > 1) launch(blocks, TotalsKernel{partials, parts, width, totals});
}

void GpuContext::sum_all(const ColumnTerms& terms, std::size_t count, double factor,
                         const ColumnTotal& total) {
  Scratch scratch(*this);
  auto* sums = scratch.take<double>(kBlockColumns);
  ColumnTotals totals{.factor = factor};
  (terms.factors != nullptr ? totals.products : totals.values).doubles = sums;
  sum_bands(terms, count, kBlockColumns, totals);
  launch(1, GrandTotalKernel{sums, total});
}

void GpuContext::upload(std::span<const float> from, std::span<float> to) {
  expect(from.size() == to.size(), "a copy is as long as its original");
  in_order_.send(std::as_bytes(from), at(to));
}

void GpuContext::upload_ahead(std::span<const float> from, std::span<float> to) {
  expect(from.size() == to.size(), "a copy is as long as its original");
  ahead_.send(std::as_bytes(from), at(to));
  gpu_->record(uploaded_, GpuQueue::upload);
  gpu_->make_queue_wait(GpuQueue::compute, uploaded_);
}

}  // namespace holdfast
