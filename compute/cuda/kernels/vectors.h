#pragma once

#include "compute/cuda/kernels/common.h"
#include "compute/sequence_ops.h"

// Each index is an element of the result.

namespace holdfast {

struct AddKernel {
  const float* a;
  const float* b;
  float* sum;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const { sum[i] = a[i] + b[i]; }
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

struct ClampKernel {
  float limit;
  float* values;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    values[i] = scalar::within(values[i], limit);
  }
};

/// The sum of squares stays on the GPU, so that the host need not wait for it.
struct LimitNormKernel {
  const double* squares;
  double limit;
  float* values;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    if (*squares > limit * limit) values[i] *= static_cast<float>(limit / sqrt(*squares));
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

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const { to.set(i, from.get(i)); }
};

/// `from` is `rows` by `columns`.
struct TransposeKernel {
  GpuNumbers from;
  GpuIndex rows;
  GpuIndex columns;
  GpuNumbers to;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    to.set(i, from.get(((i % rows) * columns) + (i / rows)));
  }
};

}  // namespace holdfast
