#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "compute/cuda/kernels/quads.h"

// Columns are summed in two launches. The first leaves a few rows of partial sums, and the second
// adds those. Both are kernels for a crew: a block of kCrewRows by kCrewQuads threads, so that
// neighbouring threads read neighbouring floats. Such a kernel has, for the crew of an index:
//
//     gather(index, row, quad)      each thread's own sums
//     keep(index, quad, sums)       once for each quad, with those of all rows added in a fixed
//     order

namespace holdfast {

inline constexpr GpuIndex kCrewRows = 32;
inline constexpr GpuIndex kCrewQuads = 8;
inline constexpr GpuIndex kCrewColumns = kCrewQuads * kQuadSize;

/// Of four columns.
struct alignas(Quad) QuadSums {
  std::array<double, kQuadSize> values;
  std::array<double, kQuadSize> products;

  HOLDFAST_ANYWHERE void operator+=(const QuadSums& other) {
    for_lanes([&](GpuIndex lane) {
      values[lane] += other.values[lane];
      products[lane] += other.products[lane];
    });
  }
};

template <class Kernel>
concept IsForCrews = requires(const Kernel& kernel) { kernel.gather(0, 0, 0); };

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
  /// To what is there.
  bool adds = false;

  HOLDFAST_ANYWHERE void set(GpuIndex column, double sum) const {
    if (doubles != nullptr) doubles[column] = adds ? doubles[column] + sum : sum;
    if (floats != nullptr) floats[column] = static_cast<float>(adds ? floats[column] + sum : sum);
  }
};

struct ColumnTotals {
  ColumnTotal values;
  ColumnTotal products;
  /// For both.
  double factor = 1;
  /// The products then lose the square of the values, which turns a mean square into a variance.
  /// Doubles have the digits to spare for that.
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
    for_lanes([&](GpuIndex lane) {
      if (lane < at.count) set(at.first + lane, sums.values[lane], sums.products[lane]);
    });
  }
};

/// Each index is a part of the rows for kCrewColumns columns. `partials` gets a row for each part.
struct PartialSumsKernel {
  ColumnTerms terms;
  /// Of the matrix, whose last row may be short.
  GpuIndex size;
  GpuIndex columns;
  GpuIndex parts;
  /// With one part it is null, and the totals are set instead.
  QuadSums* partials;
  ColumnTotals totals;

  HOLDFAST_ANYWHERE GpuIndex quad_at(GpuIndex index, GpuIndex quad) const {
    return (index % ((columns + kCrewColumns - 1) / kCrewColumns) * kCrewQuads) + quad;
  }
  HOLDFAST_ANYWHERE GpuIndex part_at(GpuIndex index) const {
    return index / ((columns + kCrewColumns - 1) / kCrewColumns);
  }

  HOLDFAST_ANYWHERE QuadSums gather(GpuIndex index, GpuIndex row, GpuIndex quad) const {
    QuadSums sums{};
    if (quad_at(index, quad) >= QuadPlace::in(columns)) return sums;
    const QuadPlace in_row = QuadPlace::of(quad_at(index, quad), columns);
    const Quad centre = terms.centre != nullptr ? in_row.load(terms.centre) : Quad{};
    const std::uint64_t stride = std::uint64_t{parts} * kCrewRows * columns;
    std::uint64_t next =
        (((std::uint64_t{part_at(index)} * kCrewRows) + row) * columns) + in_row.first;
    while (next < size) {
      // Several rows are asked for before any is needed. Those beyond the end are zeros.
      std::array<Quad, kQuadSize> values{};
      std::array<Quad, kQuadSize> factors{};
      for_lanes([&](GpuIndex turn) {
        if (next >= size) return;
        const auto first = static_cast<GpuIndex>(next);
        const QuadPlace at{first, std::min(in_row.count, size - first)};
        values[turn] = at.load(terms.values);
        if (terms.factors != nullptr) factors[turn] = at.load(terms.factors);
        next += stride;
      });
      for_lanes([&](GpuIndex turn) {
        for_lanes([&](GpuIndex lane) {
          const double value = values[turn][lane];
          sums.values[lane] += value;
          sums.products[lane] += value * (factors[turn][lane] - centre[lane]);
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

/// Each index is kCrewColumns columns.
struct TotalsKernel {
  const QuadSums* partials;
  GpuIndex parts;
  GpuIndex columns;
  ColumnTotals totals;

  HOLDFAST_ANYWHERE QuadSums gather(GpuIndex index, GpuIndex row, GpuIndex quad) const {
    const GpuIndex quads = QuadPlace::in(columns);
    const GpuIndex number = (index * kCrewQuads) + quad;
    QuadSums sums{};
    for (GpuIndex part = row; part < parts && number < quads; part += kCrewRows) {
      sums += partials[(part * quads) + number];
    }
    return sums;
  }

  HOLDFAST_ANYWHERE void keep(GpuIndex index, GpuIndex quad, const QuadSums& sums) const {
    const GpuIndex number = (index * kCrewQuads) + quad;
    if (number < QuadPlace::in(columns)) totals.set(QuadPlace::of(number, columns), sums);
  }
};

/// Adds a crew's columns up, for a vector that was summed as a matrix of them. It has one index.
struct GrandTotalKernel {
  const double* sums;
  ColumnTotal total;

  template <class Team>
  HOLDFAST_ANYWHERE void operator()(GpuIndex /*index*/, Team team) const {
    const double sum = team.sum(kCrewColumns, [&](GpuIndex i) { return sums[i]; });
    team.once([&] { total.set(0, sum); });
  }
};

/// Each index is a row.
struct RowSumsKernel {
  const float* x;
  GpuIndex columns;
  float* sums;

  template <class Team>
  HOLDFAST_ANYWHERE void operator()(GpuIndex row, Team team) const {
    const double sum =
        team.sum(columns, [&](GpuIndex i) { return static_cast<double>(x[(row * columns) + i]); });
    team.once([&] { sums[row] = static_cast<float>(sum); });
  }
};

}  // namespace holdfast
