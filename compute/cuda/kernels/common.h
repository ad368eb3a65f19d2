#pragma once

#include <cmath>
#include <cstdint>

#include "compute/factor_type.h"

// A kernel is a struct of pointers into the GPU's memory and of numbers, which nvcc and the host's
// compiler both compile. A launch calls it once for each index below a count, in any order and all
// at once. No two calls write to one place, so there are no atomics and every sum has one order.
//
// One that takes `(index)` gets a thread, and one that takes a QuadPlace gets a thread for every
// four indices. One that takes `(index, warp)` gets the 32 threads of a warp, through:
//
//     warp.each(count, body)    body(i) for every i below count
//     warp.sum(count, term)     of term(i)
//     warp.most(count, term)    the greatest term(i)
//     warp.once(body)
//
// All threads of the warp run the rest alike. Between those calls they may pass values on in memory
// only under the same i. sums.h describes a fourth kind.

#ifdef __CUDACC__
#define HOLDFAST_ANYWHERE __host__ __device__
#else
#define HOLDFAST_ANYWHERE
#endif

namespace holdfast {

/// A GPU divides these several times faster than 64 bits. No tensor has more than kMostGpuValues.
using GpuIndex = std::uint32_t;
inline constexpr GpuIndex kMostGpuValues = 0x7FFFFFFF;
inline constexpr GpuIndex kWarpSize = 32;

/// Numbers of either type.
struct GpuNumbers {
  void* data = nullptr;
  FactorType type = FactorType::fp32;

  HOLDFAST_ANYWHERE float get(GpuIndex index) const {
    return type == FactorType::fp32 ? static_cast<float*>(data)[index]
                                    : to_float(static_cast<BrainFloat*>(data)[index]);
  }
  HOLDFAST_ANYWHERE void set(GpuIndex index, float value) const {
    if (type == FactorType::fp32) {
      static_cast<float*>(data)[index] = value;
    } else {
      static_cast<BrainFloat*>(data)[index] = to_brain_float(value);
    }
  }
};

namespace scalar {

/// max(x, 0), but NaN for NaN.
HOLDFAST_ANYWHERE inline float positive_part(float x) { return x < 0 ? 0 : x; }

/// A NaN stays one.
HOLDFAST_ANYWHERE inline float within(float x, float limit) {
  return fabsf(x) > limit ? copysignf(limit, x) : x;
}

HOLDFAST_ANYWHERE inline float sigmoid(float x) {
  const float small = expf(-fabsf(x));
  return (x < 0 ? small : 1) / (1 + small);
}

HOLDFAST_ANYWHERE inline float softplus(float x) {
  return positive_part(x) + log1pf(expf(-fabsf(x)));
}

/// In async mode a very stale update can take a moving variance below zero for a while.
HOLDFAST_ANYWHERE inline float inverse_deviation(float variance, float epsilon) {
  return 1 / sqrtf(positive_part(variance) + epsilon);
}

}  // namespace scalar
}  // namespace holdfast
