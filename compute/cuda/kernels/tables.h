#pragma once

#include "compute/cuda/kernels/common.h"

namespace holdfast {

/// A vector that begins at `offset`, times a factor.
struct VectorTerm {
  GpuIndex offset;
  float factor;
};

/// Each index is an element of a sum of vectors. It gathers bags from a table, and with the terms
/// sorted by the table's rows it is the backward pass too.
struct VectorSumsKernel {
  const float* from;
  const VectorTerm* terms;
  /// Each sum's first term, and at last the number of terms.
  const GpuIndex* starts;
  GpuIndex width;
  /// So many sums lie side by side in a row of `to`, whose rows are `stride` apart.
  GpuIndex sums_in_row;
  GpuIndex stride;
  /// Whether the sums are added to what is there.
  bool adds;
  float* to;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const GpuIndex number = i / width;
    const GpuIndex column = i % width;
    float& result = to[(number / sums_in_row * stride) + (number % sums_in_row * width) + column];
    float sum = adds ? result : 0;
    for (GpuIndex term = starts[number]; term < starts[number + 1]; ++term) {
      sum = fmaf(terms[term].factor, from[terms[term].offset + column], sum);
    }
    result = sum;
  }
};

/// Each example has `count` vectors of `width` floats.
struct VectorLists {
  const float* x;
  GpuIndex count;
  GpuIndex width;

  HOLDFAST_ANYWHERE GpuIndex place(GpuIndex example, GpuIndex vector, GpuIndex k) const {
    return (((example * count) + vector) * width) + k;
  }
  HOLDFAST_ANYWHERE float at(GpuIndex example, GpuIndex vector, GpuIndex k) const {
    return x[place(example, vector, k)];
  }
  /// The index of a pair among all examples' pairs, for j < i.
  HOLDFAST_ANYWHERE GpuIndex pair(GpuIndex example, GpuIndex i, GpuIndex j) const {
    return (example * (count * (count - 1) / 2)) + (i * (i - 1) / 2) + j;
  }
};

/// Each index is an example and two of its vectors.
struct PairDotsKernel {
  VectorLists lists;
  float* y;

  HOLDFAST_ANYWHERE void operator()(GpuIndex index) const {
    const GpuIndex j = index % lists.count;
    const GpuIndex i = index / lists.count % lists.count;
    const GpuIndex example = index / lists.count / lists.count;
    if (j >= i) return;
    float sum = 0;
    for (GpuIndex k = 0; k < lists.width; ++k) {
      sum = fmaf(lists.at(example, i, k), lists.at(example, j, k), sum);
    }
    y[lists.pair(example, i, j)] = sum;
  }
};

/// Each index is an element of x.
struct PairDotsGradientKernel {
  VectorLists lists;
  const float* gradient;
  float* x_gradient;

  HOLDFAST_ANYWHERE void operator()(GpuIndex index) const {
    const GpuIndex k = index % lists.width;
    const GpuIndex i = index / lists.width % lists.count;
    const GpuIndex example = index / lists.width / lists.count;
    float sum = 0;
    for (GpuIndex j = 0; j < lists.count; ++j) {
      if (j == i) continue;
      const GpuIndex pair = j < i ? lists.pair(example, i, j) : lists.pair(example, j, i);
      sum = fmaf(gradient[pair], lists.at(example, j, k), sum);
    }
    x_gradient[index] = sum;
  }
};

/// Each index is an example. Each vector meets the sum of those before it.
struct PairSumKernel {
  VectorLists lists;
  float* y;

  template <class Warp>
  HOLDFAST_ANYWHERE void operator()(GpuIndex example, Warp warp) const {
    const float total = warp.sum(lists.width, [&](GpuIndex k) {
      float earlier = 0;
      float products = 0;
      for (GpuIndex i = 0; i < lists.count; ++i) {
        products = fmaf(earlier, lists.at(example, i, k), products);
        earlier += lists.at(example, i, k);
      }
      return products;
    });
    warp.once([&] { y[example] = total; });
  }
};

/// Each index is an example and a place in its vectors.
struct PairSumGradientKernel {
  VectorLists lists;
  const float* gradient;
  float* x_gradient;

  HOLDFAST_ANYWHERE void operator()(GpuIndex index) const {
    const GpuIndex k = index % lists.width;
    const GpuIndex example = index / lists.width;
    float all = 0;
    for (GpuIndex i = 0; i < lists.count; ++i) all += lists.at(example, i, k);
    for (GpuIndex i = 0; i < lists.count; ++i) {
      x_gradient[lists.place(example, i, k)] = gradient[example] * (all - lists.at(example, i, k));
    }
  }
};

}  // namespace holdfast
