#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#include "compute/cuda/conversions.h"
#include "compute/cuda/kernel.h"
#include "compute/cuda/transfers.h"
#include "core/base/log.h"

namespace holdfast {

/// What the operations of one GPU Device share: scratch memory, cached conversions, transfers,
/// matmuls and column sums. One thread at a time may use it.
class GpuContext {
 public:
  /// Memory for the rest of one operation, holding garbage. The next operation may be given the
  /// same while this one still runs, since the compute queue keeps them in order.
  class Scratch {
   public:
    explicit Scratch(GpuContext& context) : context_(context), first_(context.slots_taken_) {}
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ~Scratch() { context_.slots_taken_ = first_; }

    template <class Value>
    Value* take(std::size_t count) {
      return static_cast<Value*>(context_.take_slot(gpu_index(count) * sizeof(Value)));
    }
    GpuNumbers take(std::size_t count, FactorType type) {
      if (type == FactorType::bf16) return {take<BrainFloat>(count), type};
      return {take<float>(count), type};
    }
    /// A copy of values on the host; null for none.
    template <class Value>
    const Value* upload(std::span<const Value> values) {
      if (values.empty()) return nullptr;
      Value* copy = take<Value>(values.size());
      context_.in_order_.send(std::as_bytes(values), copy);
      return copy;
    }

   private:
    GpuContext& context_;
    std::size_t first_;
  };

  GpuContext(std::shared_ptr<Accelerator> gpu, FactorType factors, Log log,
             std::size_t chunk_bytes);

  Accelerator& gpu() { return *gpu_; }
  FactorType factors() const { return factors_; }

  /// The array must not outlive the context.
  std::unique_ptr<DeviceArray> allocate(std::size_t count);

  /// The address of `values` for a kernel; null if they are empty. Unless they are const, they
  /// count as changed.
  template <class Float>
  Float* at(std::span<Float> values) {
    if constexpr (!std::is_const_v<Float>) conversions_.note_change(values);
    return address_on(*gpu_, values);
  }
  template <class Float>
  Float* at(MatrixView<Float> matrix) {
    return at(matrix.values());
  }
  /// Like `at`, for a kernel that takes either type of number.
  template <class Float>
  GpuNumbers numbers_at(std::span<Float> values) {
    return {const_cast<float*>(at(values)), FactorType::fp32};
  }

  /// `values` in another form, as `count` factors. They are those of an earlier call if nothing has
  /// changed, and otherwise `convert(room)` makes them, perhaps in `scratch`.
  template <class Convert>
  GpuNumbers converted(std::span<const float> values, const TensorForm& form, std::size_t count,
                       Scratch& scratch, const Convert& convert) {
    const std::size_t each = factors_ == FactorType::bf16 ? sizeof(BrainFloat) : sizeof(float);
    const auto [memory, is_filled] = conversions_.find(values, form, gpu_index(count) * each);
    const GpuNumbers room =
        memory != nullptr ? GpuNumbers{memory, factors_} : scratch.take(count, factors_);
    if (!is_filled) convert(room);
    return room;
  }
  /// `values` as the libraries take them: aligned, and rounded if this device rounds factors.
  GpuNumbers factors_at(std::span<const float> values, Scratch& scratch);
  /// Implements Device::hold.
  void hold(std::span<const float> values);

  void log(std::string_view line) const {
    if (log_) log_(line);
  }

  template <class Function>
  void launch(std::size_t count, const Function& function) {
    if (count > 0)
      gpu_->launch(GpuQueue::compute, {.function = function, .count = gpu_index(count)});
  }

  struct MatmulExtents {
    std::size_t rows = 0;
    std::size_t inner = 0;
    std::size_t columns = 0;
    /// The number of matmuls, whose matrices lie end to end.
    std::size_t count = 1;
  };
  /// The factors are row-major, and of this context's FactorType.
  void matmul(const void* left, const void* right, Transpose transpose,
              const MatmulExtents& extents, float* product);

  void sum_columns(const ColumnTerms& terms, std::size_t rows, std::size_t columns,
                   const ColumnTotals& totals) {
    sum_bands(terms, rows * columns, columns, totals);
  }
  void sum_columns(ConstMatrix x, const ColumnTotal& total) {
    sum_columns({.values = at(x)}, x.rows(), x.columns(), {.values = total});
  }
  /// `factor` times the sum of a vector's values, or of its products if it has `factors`.
  void sum_all(const ColumnTerms& terms, std::size_t count, double factor,
               const ColumnTotal& total);

  // These two implement Device's functions of the same names.
  void upload(std::span<const float> from, std::span<float> to);
  void upload_ahead(std::span<const float> from, std::span<float> to);
  Downloader& downloads() { return downloads_; }

 private:
  class Array;
  struct Slot {
    std::optional<GpuMemory> memory;
    std::size_t bytes = 0;
  };

  void* take_slot(std::size_t bytes);
  /// Sums the columns of a matrix of `size` values, whose last row may be short.
  void sum_bands(const ColumnTerms& terms, std::size_t size, std::size_t columns,
                 const ColumnTotals& totals);

  std::shared_ptr<Accelerator> gpu_;
  FactorType factors_;
  Log log_;
  Conversions conversions_;
  std::span<const float> held_;
  std::deque<Slot> slots_;
  std::size_t slots_taken_ = 0;
  Uploader in_order_;
  Uploader ahead_;
  GpuEvent uploaded_;
  GpuEvent cleared_;
  Downloader downloads_;
};

}  // namespace holdfast
