#pragma once

#include "compute/cuda/kernels/quads.h"
#include "compute/sequence_ops.h"

// Each index is an element of the result.

namespace holdfast {

namespace scalar {

/// a + b. A GPU has only one NaN, and this makes the one that the host's processor would.
HOLDFAST_ANYWHERE inline float sum_as_on_host(float a, float b) {
#ifdef __aarch64__
  constexpr std::uint32_t kNewNan = 0x7FC00000U;
#else
  constexpr std::uint32_t kNewNan = 0xFFC00000U;
#endif
  const float sum = a + b;
  if (!std::isnan(sum)) return sum;
  const auto quiet = [](float nan) { return std::bit_cast<std::uint32_t>(nan) | 0x400000U; };
  if (std::isnan(a)) return std::bit_cast<float>(quiet(a));
  return std::bit_cast<float>(std::isnan(b) ? quiet(b) : kNewNan);
}

HOLDFAST_ANYWHERE inline float rounded(float x) { return to_float(to_brain_float(x)); }

}  // namespace scalar

struct AddKernel {
  const float* a;
  const float* b;
  float* sum;

  HOLDFAST_ANYWHERE void operator()(QuadPlace at) const {
    const Quad x = at.load(a);
    const Quad y = at.load(b);
    at.store(
        quad_of([&](GpuIndex element) { return scalar::sum_as_on_host(x[element], y[element]); }),
        sum);
  }
};

/// As `add_bf16`.
struct AddRoundedKernel {
  const float* a;
  const float* b;
  float* sum;

  HOLDFAST_ANYWHERE void operator()(QuadPlace at) const {
    using scalar::rounded;
    const Quad x = at.load(a);
    const Quad y = at.load(b);
    const auto add = [&](GpuIndex element) {
      return rounded(scalar::sum_as_on_host(rounded(x[element]), rounded(y[element])));
    };
    at.store(quad_of(add), sum);
  }
};

struct MultiplyAddKernel {
  const float* a;
  const float* b;
  /// May be null.
  const float* c;
  float* result;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    result[i] = fmaf(a[i], b[i], c != nullptr ? c[i] : 0);
  }
};

struct DifferenceKernel {
  const float* a;
  const float* b;
  double factor;
  float* result;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    result[i] = static_cast<float>(factor * (static_cast<double>(a[i]) - b[i]));
  }
};

struct ScaleAndClampKernel {
  const float* values;
  float factor;
  float limit;
  float* result;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    result[i] = scalar::within(values[i] * factor, limit);
  }
};

/// As `sums_of_squares`, whose order of addition is that of a warp.
struct SumsOfSquaresKernel {
  const float* values;
  GpuIndex size;
  GpuIndex width;
  double* sums;

  template <class Warp>
  HOLDFAST_ANYWHERE void operator()(GpuIndex part, const Warp& warp) const {
    const GpuIndex first = part * width;
    const double sum = warp.sum(size - first < width ? size - first : width, [&](GpuIndex i) {
      const double value = values[first + i];
      return value * value;
    });
    warp.once([&] { sums[part] = sum; });
  }
};

struct ScaleRowsKernel {
  const float* x;
  const float* factors;
  GpuIndex columns;
  float* y;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const { y[i] = factors[i / columns] * x[i]; }
};

/// Copies the first `columns` of each row. A stride is from one row to the next.
struct CopyColumnsKernel {
  const float* from;
  GpuIndex from_stride;
  float* to;
  GpuIndex to_stride;
  GpuIndex columns;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const GpuIndex row = i / columns;
    const GpuIndex column = i % columns;
    to[(row * to_stride) + column] = from[(row * from_stride) + column];
  }
};

struct TakeRowsKernel {
  const float* from;
  const std::uint32_t* rows;
  GpuIndex columns;
  float* to;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const std::uint32_t row = rows[i / columns];
    to[i] = row == SequenceOps::kZeroRow ? 0 : from[(row * columns) + (i % columns)];
  }
};

struct ConvertKernel {
  GpuNumbers from;
  GpuNumbers to;

  HOLDFAST_ANYWHERE void operator()(QuadPlace at) const { at.store(at.load(from), to); }
};

/// `from` is `rows` by `columns`. Each index is a square of four quads. Four neighbours lie side by
/// side and the next four below them, so that a warp reads and writes whole sectors of memory.
struct TransposeKernel {
  GpuNumbers from;
  GpuIndex rows;
  GpuIndex columns;
  GpuNumbers to;

  std::size_t count() const {
    return std::size_t{QuadPlace::in(rows)} * QuadPlace::in(QuadPlace::in(columns))*kQuadSize;
  }

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const GpuIndex across = (i / kQuadSize / QuadPlace::in(rows)*kQuadSize) + (i % kQuadSize);
    if (across >= QuadPlace::in(columns)) return;
    const QuadPlace in_row = QuadPlace::of(across, columns);
    const QuadPlace in_column = QuadPlace::of(i / kQuadSize % QuadPlace::in(rows), rows);
    std::array<Quad, kQuadSize> square{};
    for_elements([&](GpuIndex row) {
      if (row >= in_column.count) return;
      square[row] = in_row.after((in_column.first + row) * columns).load(from);
    });
    for_elements([&](GpuIndex column) {
      if (column >= in_row.count) return;
      in_column.after((in_row.first + column) * rows)
          .store(quad_of([&](GpuIndex row) { return square[row][column]; }), to);
    });
  }
};

}  // namespace holdfast
