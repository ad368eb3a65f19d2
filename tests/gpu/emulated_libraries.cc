#include "tests/gpu/emulated_libraries.h"

#include <array>
#include <vector>

#include "compute/cuda/kernel.h"
#include "core/base/error.h"

namespace holdfast {
namespace {

/// Adds in a warp's order.
struct EmulatedWarp {
  template <class Body>
  void each(GpuIndex count, const Body& body) const {
    for (GpuIndex i = count; i-- > 0;) body(i);
  }

  template <class Term>
  auto sum(GpuIndex count, const Term& term) const {
    std::array<decltype(term(0)), kWarpSize> lanes{};
    for (GpuIndex i = 0; i < count; ++i) lanes[i % kWarpSize] += term(i);
    for (GpuIndex gap = kWarpSize / 2; gap > 0; gap /= 2) {
      for (GpuIndex lane = 0; lane < gap; ++lane) lanes[lane] += lanes[lane + gap];
    }
    return lanes[0];
  }

  template <class Term>
  float most(GpuIndex count, const Term& term) const {
    float result = -INFINITY;
    each(count, [&](GpuIndex i) { result = fmaxf(result, term(i)); });
    return result;
  }

  template <class Body>
  void once(const Body& body) const {
    body();
  }
};

/// Calls `body` with the places in x, w and y of every term of the convolution.
template <class Body>
void for_each_term(const DnnProblem& it, const Body& body) {
  const auto [height, rows, r_taps, u, dilation_h, pad_h] = it.down;
  const auto [width, columns, s_taps, v, dilation_w, pad_w] = it.across;
  for (int pixel = 0; pixel < it.images * rows * columns; ++pixel) {
    for (int tap = 0; tap < r_taps * s_taps; ++tap) {
      const int h = (pixel / columns % rows * u) + (tap / s_taps * dilation_h) - pad_h;
      const int w = (pixel % columns * v) + (tap % s_taps * dilation_w) - pad_w;
      if (h < 0 || h >= height || w < 0 || w >= width) continue;
      const int source = (((pixel / columns / rows * height) + h) * width) + w;
      for (int k = 0; k < it.filters; ++k) {
        for (int c = 0; c < it.channels; ++c) {
          body((source * it.channels) + c, (((k * r_taps * s_taps) + tap) * it.channels) + c,
               (pixel * it.filters) + k);
        }
      }
    }
  }
}

}  // namespace

void emulate(const GpuKernel& kernel) {
  std::visit(
      [&]<class Function>(const Function& function) {
        // Backwards, since a loop that depends on its order is written forwards.
        for (GpuIndex i = kernel.count; i-- > 0;) {
          if constexpr (std::is_invocable_v<Function, GpuIndex>) {
            function(i);
          } else if constexpr (std::is_invocable_v<Function, QuadPlace>) {
            if (i % kQuadSize == 0) function(QuadPlace::of(i / kQuadSize, kernel.count));
          } else if constexpr (IsForBlocks<Function>) {
            for (GpuIndex quad = 0; quad < kBlockQuads; ++quad) {
              QuadSums sums{};
              for (GpuIndex row = 0; row < kBlockRows; ++row) sums += function.gather(i, row, quad);
              function.keep(i, quad, sums);
            }
          } else {
            function(i, EmulatedWarp());
          }
        }
      },
      kernel.function);
}

void emulate(const BlasMatmul& it) {
  expect(it.m > 0 && it.n > 0 && it.k > 0 && it.lda >= (it.transposes_a ? it.k : it.m) &&
             it.ldb >= (it.transposes_b ? it.n : it.k),
         "BLAS takes these extents");
  const GpuNumbers a{const_cast<void*>(it.a), it.type};
  const GpuNumbers b{const_cast<void*>(it.b), it.type};
  std::vector<float> op_a(static_cast<std::size_t>(it.m) * it.k);
  for (int number = 0; number < it.count; ++number) {
    const int in_a = number * it.m * it.k;
    const int in_b = number * it.n * it.k;
    for (int l = 0; l < it.k; ++l) {
      for (int i = 0; i < it.m; ++i) {
        op_a[(l * it.m) + i] =
            a.get(in_a + (it.transposes_a ? l + (i * it.lda) : i + (l * it.lda)));
      }
    }
    for (int j = 0; j < it.n; ++j) {
      float* column = it.c + (((number * it.n) + j) * it.m);
      std::fill_n(column, it.m, 0.0F);
      for (int l = 0; l < it.k; ++l) {
        const float factor = b.get(in_b + (it.transposes_b ? j + (l * it.ldb) : l + (j * it.ldb)));
        for (int i = 0; i < it.m; ++i) column[i] += op_a[(l * it.m) + i] * factor;
      }
    }
  }
}

void emulate(const DnnProblem& it, const DnnTensors& tensors) {
  for (const auto& [extent, stops, taps, stride, dilation, padding] : {it.down, it.across}) {
    expect(stops == 1 + ((extent + (2 * padding) - (((taps - 1) * dilation) + 1)) / stride),
           "y has the extents that cuDNN works out");
  }
  const GpuNumbers x{tensors.x, it.type};
  const GpuNumbers w{tensors.w, it.type};
  const GpuNumbers y{tensors.y, it.type};
  std::vector<double> sums;
  GpuNumbers result;
  if (it.result == DnnProblem::Result::y) {
    result = y;
    sums.resize(it.images * it.down.stops * it.across.stops * it.filters);
    for_each_term(it, [&](int in, int by, int out) { sums[out] += x.get(in) * w.get(by); });
  } else if (it.result == DnnProblem::Result::w) {
    result = w;
    sums.resize(it.filters * it.down.taps * it.across.taps * it.channels);
    for_each_term(it, [&](int in, int by, int out) { sums[by] += x.get(in) * y.get(out); });
  } else {
    result = x;
    sums.resize(it.images * it.down.extent * it.across.extent * it.channels);
    for_each_term(it, [&](int in, int by, int out) { sums[in] += w.get(by) * y.get(out); });
  }
  for (GpuIndex i = 0; i < sums.size(); ++i) result.set(i, static_cast<float>(sums[i]));
}

}  // namespace holdfast
