#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "compute/cuda/kernels/quads.h"

// Columns are summed in two launches. The first leaves a few rows of partial sums, and the second
// adds those. Both are kernels for a block of kBlockRows by kBlockQuads threads, so that
// neighbouring threads read neighbouring floats. Such a kernel has, for the block of an index:
//
//     gather(index, row, quad)      each thread's own sums
//     keep(index, quad, sums)       once for each quad, with all rows added in a fixed order

namespace holdfast {

inline constexpr GpuIndex kBlockRows = 32;
inline constexpr GpuIndex kBlockQuads = 8;
inline constexpr GpuIndex kBlockColumns = kBlockQuads * kQuadSize;

/// The sums of four columns.
struct alignas(Quad) QuadSums {
  std::array<double, kQuadSize> values;
  std::array<double, kQuadSize> products;

  HOLDFAST_ANYWHERE void operator+=(const QuadSums& other) {
    for_elements([&](GpuIndex element) {
      values[element] += other.values[element];
      products[element] += other.products[element];
    });
  }
};

template <class Kernel>
concept IsForBlocks = requires(const Kernel& kernel) { kernel.gather(0, 0, 0); };

/// Each column has two sums: of `values`, and of their products with `factors` less its `centre`.
struct ColumnTerms {
  const float* values = nullptr;
  /// Either may be null, for zeros.
  const float* factors = nullptr;
  const float* centre = nullptr;
};

/// Where one of each column's sums goes, if anywhere.
struct ColumnTotal {
  /// At most one of the two is set.
  float* floats = nullptr;
  double* doubles = nullptr;
  /// Whether the sum is added to what is there.
  bool adds = false;

  HOLDFAST_ANYWHERE void set(GpuIndex column, double sum) const {
    if (doubles != nullptr) doubles[column] = adds ? doubles[column] + sum : sum;
    if (floats != nullptr) floats[column] = static_cast<float>(adds ? floats[column] + sum : sum);
  }
};

struct ColumnTotals {
  ColumnTotal values;
  ColumnTotal products;
  /// Multiplies both sums.
  double factor = 1;
  /// If true, the square of the first sum is taken from the second, which turns a mean square into
  /// a variance. Doubles have the digits to spare for that.
  bool is_central = false;
  /// Unless it is null, the products are divided by their column's √(variance + epsilon).
  const float* variance = nullptr;
  float epsilon = 0;

  HOLDFAST_ANYWHERE void set(GpuIndex column, double value, double product) const {
    value *= factor;
    product *= factor;
    if (is_central) product = product < value * value ? 0 : product - (value * value);
    if (variance != nullptr) product *= scalar::inverse_deviation(variance[column], epsilon);
    values.set(column, value);
    products.set(column, product);
  }
  HOLDFAST_ANYWHERE void set(QuadPlace at, const QuadSums& sums) const {
    for_elements([&](GpuIndex element) {
      if (element < at.count) set(at.first + element, sums.values[element], sums.products[element]);
    });
  }
};

/// Each index is a part of the rows for kBlockColumns columns. `partials` gets a row for each part.
struct PartialSumsKernel {
  ColumnTerms terms;
  /// The values in the matrix, whose last row may be short.
  GpuIndex size;
  GpuIndex columns;
  GpuIndex parts;
  /// With one part it is null, and the totals are set instead.
  QuadSums* partials;
  ColumnTotals totals;

  HOLDFAST_ANYWHERE GpuIndex quad_at(GpuIndex index, GpuIndex quad) const {
    return (index % ((columns + kBlockColumns - 1) / kBlockColumns) * kBlockQuads) + quad;
  }
  HOLDFAST_ANYWHERE GpuIndex part_at(GpuIndex index) const {
    return index / ((columns + kBlockColumns - 1) / kBlockColumns);
  }

  HOLDFAST_ANYWHERE QuadSums gather(GpuIndex index, GpuIndex row, GpuIndex quad) const {
    QuadSums sums{};
    if (quad_at(index, quad) >= QuadPlace::in(columns)) return sums;
    const QuadPlace in_row = QuadPlace::of(quad_at(index, quad), columns);
    const Quad centre = terms.centre != nullptr ? in_row.load(terms.centre) : Quad{};
    const std::uint64_t stride = std::uint64_t{parts} * kBlockRows * columns;
    std::uint64_t next =
        (((std::uint64_t{part_at(index)} * kBlockRows) + row) * columns) + in_row.first;
    while (next < size) {
      // Several rows are asked for before any is needed. Those beyond the end are zeros.
      std::array<Quad, kQuadSize> values{};
      std::array<Quad, kQuadSize> factors{};
      for_elements([&](GpuIndex turn) {
        if (next >= size) return;
        const auto first = static_cast<GpuIndex>(next);
        const QuadPlace at{first, std::min(in_row.count, size - first)};
        values[turn] = at.load(terms.values);
        if (terms.factors != nullptr) factors[turn] = at.load(terms.factors);
        next += stride;
      });
      for_elements([&](GpuIndex turn) {
        for_elements([&](GpuIndex element) {
          const double value = values[turn][element];
          sums.values[element] += value;
          sums.products[element] += value * (factors[turn][element] - centre[element]);
        });
      });
    }
    return sums;
  }

  HOLDFAST_ANYWHERE void keep(GpuIndex index, GpuIndex quad, const QuadSums& sums) const {
    const GpuIndex quads = QuadPlace::in(columns);
    const GpuIndex number = quad_at(index, quad);
    if (number >= quads) return;
    if (partials == nullptr) return totals.set(QuadPlace::of(number, columns), sums);
    partials[(part_at(index) * quads) + number] = sums;
  }
};

/// Each index is kBlockColumns columns.
struct TotalsKernel {
  const QuadSums* partials;
  GpuIndex parts;
  GpuIndex columns;
  ColumnTotals totals;

  HOLDFAST_ANYWHERE QuadSums gather(GpuIndex index, GpuIndex row, GpuIndex quad) const {
    const GpuIndex quads = QuadPlace::in(columns);
    const GpuIndex number = (index * kBlockQuads) + quad;
    QuadSums sums{};
    for (GpuIndex part = row; part < parts && number < quads; part += kBlockRows) {
      sums += partials[(part * quads) + number];
    }
    return sums;
  }

  HOLDFAST_ANYWHERE void keep(GpuIndex index, GpuIndex quad, const QuadSums& sums) const {
    const GpuIndex number = (index * kBlockQuads) + quad;
    if (number < QuadPlace::in(columns)) totals.set(QuadPlace::of(number, columns), sums);
  }
};

/// Adds a block's columns up, for a vector that was summed as a matrix of them. It has one index.
struct GrandTotalKernel {
  const double* sums;
  ColumnTotal total;

  template <class Warp>
  HOLDFAST_ANYWHERE void operator()(GpuIndex /*index*/, Warp warp) const {
    const double sum = warp.sum(kBlockColumns, [&](GpuIndex i) { return sums[i]; });
    warp.once([&] { total.set(0, sum); });
  }
};

/// Each index is a row.
struct RowSumsKernel {
  const float* x;
  GpuIndex columns;
  float* sums;

  template <class Warp>
  HOLDFAST_ANYWHERE void operator()(GpuIndex row, Warp warp) const {
    const double sum =
        warp.sum(columns, [&](GpuIndex i) { return static_cast<double>(x[(row * columns) + i]); });
    warp.once([&] { sums[row] = static_cast<float>(sum); });
  }
};

}  // namespace holdfast
