#include "model/metrics/histogram.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <iterator>
#include <utility>

namespace holdfast {
namespace {

using Bin = Histogram::Bin;

constexpr std::uint32_t kSign = 1U << 31U;
constexpr std::uint32_t kAllBits = 32;

std::uint64_t key_of(const Bin& bin) { return (std::uint64_t{bin.group} << kAllBits) | bin.rank; }

std::uint32_t last_bits(std::uint32_t count) {
  return static_cast<std::uint32_t>((std::uint64_t{1} << std::min(count, kAllBits)) - 1);
}

/// Also joins equal bins, which must lie side by side.
void drop_bits(Histogram& histogram, std::uint32_t count) {
  histogram.dropped_bits = count;
  std::vector<Bin>& bins = histogram.bins;
  std::size_t kept = 0;
  for (Bin bin : bins) {
    bin.rank &= ~last_bits(count);
    if (kept > 0 && key_of(bins[kept - 1]) == key_of(bin)) {
      bins[kept - 1].weight += bin.weight;
    } else {
      bins[kept++] = bin;
    }
  }
  bins.resize(kept);
}

}  // namespace

std::span<const Bin> Histogram::groups(std::uint32_t first, std::uint32_t end) const {
  return {std::ranges::lower_bound(bins, first, {}, &Bin::group),
          std::ranges::lower_bound(bins, end, {}, &Bin::group)};
}

float Histogram::value_of(const Bin& bin) const {
  const std::uint32_t middle = bin.rank + (last_bits(dropped_bits) / 2);
  return std::bit_cast<float>(middle >= kSign ? middle ^ kSign : ~middle);
}

Histogram& Histogram::operator+=(const Histogram& other) {
  Histogram theirs = other;
  const std::uint32_t count = std::max(dropped_bits, other.dropped_bits);
  drop_bits(*this, count);
  drop_bits(theirs, count);
  std::vector<Bin> both;
  both.reserve(bins.size() + theirs.bins.size());
  std::ranges::merge(bins, theirs.bins, std::back_inserter(both), {}, key_of, key_of);
  bins = std::move(both);
  drop_bits(*this, count);
  return *this;
}

void HistogramBuilder::add(std::uint32_t group, float value, double weight) {
  const auto bits = std::bit_cast<std::uint32_t>(value == 0 ? 0.0F : value);
  waiting_.push_back(
      {.group = group, .rank = bits >= kSign ? ~bits : bits | kSign, .weight = weight});
  if (waiting_.size() < std::max(most_bins_, counted_.bins.size())) return;
  counted_ = histogram();
  waiting_.clear();
}

Histogram HistogramBuilder::histogram() const {
  Histogram all{.bins = waiting_};
  std::ranges::sort(all.bins, {}, key_of);
  all += counted_;
  while (all.bins.size() > most_bins_ && all.dropped_bits < kAllBits) {
    drop_bits(all, all.dropped_bits + 1);
  }
  return all;
}

std::vector<Bin> falling(std::span<const Bin> bins) {
  std::vector<Bin> sorted(bins.begin(), bins.end());
  std::ranges::sort(sorted, std::greater(),
                    [](const Bin& bin) { return std::pair(bin.rank, bin.group); });
  return sorted;
}

}  // namespace holdfast
