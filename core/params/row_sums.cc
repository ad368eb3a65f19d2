#include "core/params/row_sums.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

namespace holdfast {
namespace {

/// Threads must count a range's ids before they can merge it, which pays only for long lists.
constexpr std::size_t kLeastSharedIds = 1 << 15;
constexpr std::size_t kRanges = 3 * ThreadPool::kMostThreads;

/// Where a range of ids begins in both terms, and in their sum.
struct Places {
  std::size_t a = 0;
  std::size_t b = 0;
  std::size_t sum = 0;
};

// Which list has the next id is a toss of a coin, so these loops do not branch on it.

std::size_t count_distinct(const RowSums& a, const RowSums& b, Places at, Places end) {
  std::size_t count = 0;
  for (; at.a < end.a && at.b < end.b; ++count) {
    const RowId x = a.ids[at.a];
    const RowId y = b.ids[at.b];
    at.a += static_cast<std::size_t>(x <= y);
    at.b += static_cast<std::size_t>(y <= x);
  }
  return count + (end.a - at.a) + (end.b - at.b);
}

/// Adds the ids from `at` to `end`, and returns where the sum ends. `absent` is a row of -0, which
/// changes no number that it is added to. `kWidth` is its width, or 0 for any.
template <std::size_t kWidth>
std::size_t merge_range(const RowSums& a, const RowSums& b, Places at, Places end,
                        std::span<const float> absent, RowSums& sum) {
  const std::size_t width = kWidth > 0 ? kWidth : absent.size();
  for (; at.a < end.a && at.b < end.b; ++at.sum) {
    const RowId x = a.ids[at.a];
    const RowId y = b.ids[at.b];
    const auto in_a = static_cast<std::uint32_t>(x <= y);
    const auto in_b = static_cast<std::uint32_t>(y <= x);
    sum.ids[at.sum] = std::min(x, y);
    sum.occurrences[at.sum] = (in_a * a.occurrences[at.a]) + (in_b * b.occurrences[at.b]);
    const float* left = std::array{absent.data(), &a.values[at.a * width]}[in_a];
    const float* right = std::array{absent.data(), &b.values[at.b * width]}[in_b];
    float* both = &sum.values[at.sum * width];
#pragma omp simd
    for (std::size_t k = 0; k < width; ++k) both[k] = left[k] + right[k];
    at.a += in_a;
    at.b += in_b;
  }
  const bool is_of_a = at.a < end.a;
  const RowSums& rest = is_of_a ? a : b;
  const std::size_t first = is_of_a ? at.a : at.b;
  const std::size_t count = (is_of_a ? end.a : end.b) - first;
  std::copy_n(rest.ids.data() + first, count, sum.ids.data() + at.sum);
  std::copy_n(rest.occurrences.data() + first, count, sum.occurrences.data() + at.sum);
  std::copy_n(rest.values.data() + (first * width), count * width,
              sum.values.data() + (at.sum * width));
  return at.sum + count;
}

/// Cuts both lists at the same ids, and finds where each range goes in their sum.
std::array<Places, kRanges + 1> cut_into_ranges(const RowSums& a, const RowSums& b,
                                                const ThreadPool& threads) {
  std::array<Places, kRanges + 1> edges;
  const auto place_in = [](const RowSums& list, RowId id) {
    return static_cast<std::size_t>(std::ranges::lower_bound(list.ids, id) - list.ids.begin());
  };
  for (std::size_t range = 1; range < kRanges; ++range) {
    const RowId id = b.ids[b.ids.size() * range / kRanges];
    edges[range] = {.a = place_in(a, id), .b = place_in(b, id)};
  }
  edges.back() = {.a = a.ids.size(), .b = b.ids.size()};
  threads.share(kRanges, 1, [&](std::size_t range, std::size_t next, std::size_t /*thread*/) {
    edges[next].sum = count_distinct(a, b, {.a = edges[range].a, .b = edges[range].b},
                                     {.a = edges[next].a, .b = edges[next].b});
  });
  for (std::size_t range = 0; range < kRanges; ++range) edges[range + 1].sum += edges[range].sum;
  return edges;
}

void resize(RowSums& sums, std::size_t ids, std::size_t width) {
  sums.ids.resize(ids);
  sums.occurrences.resize(ids);
  sums.values.resize(ids * width);
}

/// `b` is not empty.
void merge(const RowSums& a, const RowSums& b, RowSums& sum, const ThreadPool& threads) {
  constexpr std::size_t kUsualWidth = 256;
  static constexpr auto kAbsent = [] {
    std::array<float, kUsualWidth> row{};
    row.fill(-0.0F);
    return row;
  }();
  const std::size_t width = b.values.size() / b.ids.size();
  const std::vector<float> wide(width > kUsualWidth ? width : 0, -0.0F);
  const std::span<const float> absent = wide.empty() ? std::span(kAbsent).first(width) : wide;
  const auto add_range = [&](Places at, Places end) {
    return (width == 1 ? merge_range<1> : merge_range<0>)(a, b, at, end, absent, sum);
  };

  const std::size_t most = a.ids.size() + b.ids.size();
  if (most < kLeastSharedIds || !threads.has_helpers()) {
    resize(sum, most, width);
    return resize(sum, add_range({}, {.a = a.ids.size(), .b = b.ids.size()}), width);
  }
  const std::array edges = cut_into_ranges(a, b, threads);
  resize(sum, edges.back().sum, width);
  threads.share(kRanges, 1, [&](std::size_t range, std::size_t next, std::size_t /*thread*/) {
    add_range(edges[range], edges[next]);
  });
}

}  // namespace

void add_to(TableSums& sum, const TableSums& other, RowSums& spare, const ThreadPool& threads) {
  sum.resize(std::max(sum.size(), other.size()));
  for (std::size_t table = 0; table < other.size(); ++table) {
    if (other[table].ids.empty()) continue;
    merge(sum[table], other[table], spare, threads);
    std::swap(sum[table], spare);
  }
}

}  // namespace holdfast
