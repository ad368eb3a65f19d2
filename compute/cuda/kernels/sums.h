#pragma once

#include "compute/cuda/kernels/common.h"

// A column is summed in two launches. First each of many threads adds every so-manyth row, which
// keeps neighbouring threads on neighbouring floats. Then a team adds those partial sums.

namespace holdfast {

/// The element (a - a_centre) · (b - b_centre) of a matrix. Centres have a value for each column.
/// A null centre counts as 0, and a null `b` as no factor.
struct ColumnTerms {
  const float* a = nullptr;
  const float* a_centre = nullptr;
  const float* b = nullptr;
  const float* b_centre = nullptr;
};

/// Each index is an element of `partials`, which has `parts` rows.
struct PartialSumsKernel {
  ColumnTerms terms;
  GpuIndex rows;
  GpuIndex columns;
  GpuIndex parts;
  double* partials;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const GpuIndex column = i % columns;
    const float a_centre = terms.a_centre != nullptr ? terms.a_centre[column] : 0;
    const float b_centre = terms.b_centre != nullptr ? terms.b_centre[column] : 0;
    double sum = 0;
    for (GpuIndex row = i / columns; row < rows; row += parts) {
      const GpuIndex at = (row * columns) + column;
      const double a = terms.a[at] - a_centre;
      sum += terms.b != nullptr ? a * (terms.b[at] - b_centre) : a;
    }
    partials[i] = sum;
  }
};

/// What becomes of each column's sum.
struct ColumnTotals {
  /// One of the two is set.
  float* floats = nullptr;
  double* doubles = nullptr;
  double factor = 1;
  /// Unless it is null, each sum is also divided by its column's √(variance + epsilon).
  const float* variance = nullptr;
  float epsilon = 0;
  /// To what is there.
  bool adds = false;
};

/// Each index is a column.
struct TotalsKernel {
  const double* partials;
  GpuIndex parts;
  GpuIndex columns;
  ColumnTotals totals;

  template <class Team>
  HOLDFAST_ANYWHERE void operator()(GpuIndex column, Team team) const {
    double sum =
        team.sum(parts, [&](GpuIndex part) { return partials[(part * columns) + column]; });
    sum *= totals.factor;
    if (totals.variance != nullptr) {
      sum *= scalar::inverse_deviation(totals.variance[column], totals.epsilon);
    }
    team.once([&] {
      if (totals.doubles != nullptr) {
        totals.doubles[column] = totals.adds ? totals.doubles[column] + sum : sum;
      } else {
        totals.floats[column] = static_cast<float>(totals.adds ? totals.floats[column] + sum : sum);
      }
    });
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
