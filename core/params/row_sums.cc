#include "core/params/row_sums.h"

#include <algorithm>
#include <utility>

#include "core/params/copy_row.h"

namespace holdfast {
namespace {

void merge(const RowSums& a, const RowSums& b, RowSums& sum) {
  const std::size_t most = a.ids.size() + b.ids.size();
  const std::size_t width = (a.values.size() + b.values.size()) / most;
  sum.ids.resize(most);
  sum.occurrences.resize(most);
  sum.values.resize(most * width);

  std::size_t count = 0;
  const auto take = [&](const RowSums& from, std::size_t& place) {
    sum.ids[count] = from.ids[place];
    sum.occurrences[count] = from.occurrences[place];
    copy_row(&from.values[place++ * width], width, &sum.values[count++ * width]);
  };
  for (std::size_t i = 0, j = 0; i < a.ids.size() || j < b.ids.size();) {
    if (j == b.ids.size() || (i < a.ids.size() && a.ids[i] < b.ids[j])) {
      take(a, i);
    } else if (i == a.ids.size() || b.ids[j] < a.ids[i]) {
      take(b, j);
    } else {
      sum.ids[count] = a.ids[i];
      sum.occurrences[count] = a.occurrences[i] + b.occurrences[j];
      const float* left = &a.values[i++ * width];
      const float* right = &b.values[j++ * width];
      float* both = &sum.values[count++ * width];
#pragma omp simd
      for (std::size_t k = 0; k < width; ++k) both[k] = left[k] + right[k];
    }
  }
  sum.ids.resize(count);
  sum.occurrences.resize(count);
  sum.values.resize(count * width);
}

}  // namespace

void add_to(TableSums& sum, const TableSums& other, RowSums& spare) {
  sum.resize(std::max(sum.size(), other.size()));
  for (std::size_t table = 0; table < other.size(); ++table) {
    if (other[table].ids.empty()) continue;
    merge(sum[table], other[table], spare);
    std::swap(sum[table], spare);
  }
}

}  // namespace holdfast
