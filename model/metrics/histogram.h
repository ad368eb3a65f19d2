#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace holdfast {

/// The weight of each distinct float in each of some groups. It is exact until it has too many
/// bins: then the floats lose their last bits, and those that become equal share a bin.
struct Histogram {
  struct Bin {
    std::uint32_t group = 0;
    /// The float's bits, changed so that they rise with it.
    std::uint32_t rank = 0;
    double weight = 0;
  };

  std::uint32_t dropped_bits = 0;
  /// Distinct, and rising by group and then by rank.
  std::vector<Bin> bins;

  /// The bins of the groups from `first` up to but not including `end`.
  std::span<const Bin> groups(std::uint32_t first, std::uint32_t end) const;
  /// The middle of the bin.
  float value_of(const Bin& bin) const;

  /// Keeps all the bins of both, at the width of the wider.
  Histogram& operator+=(const Histogram& other);
};

/// Makes a histogram in bounded memory. Its bins do not depend on the order of the values.
class HistogramBuilder {
 public:
  /// The histogram exceeds `most_bins` only if it has more groups than that.
  explicit HistogramBuilder(std::size_t most_bins) : most_bins_(most_bins) {}

  void add(std::uint32_t group, float value, double weight);
  Histogram histogram() const;

 private:
  std::size_t most_bins_;
  Histogram counted_;
  /// Not yet sorted into `counted_`.
  std::vector<Histogram::Bin> waiting_;
};

/// The weights of the positive and negative examples that have one score.
struct Tie {
  double positive = 0;
  double negative = 0;
};

/// The bins of several groups in one order, the highest value first.
std::vector<Histogram::Bin> falling(std::span<const Histogram::Bin> bins);

/// A tie for each rank among bins that are `falling`. `count(bin, tie)` adds a bin to its tie.
template <class Count>
std::vector<Tie> ties_of(std::span<const Histogram::Bin> bins, const Count& count) {
  std::vector<Tie> ties;
  for (std::size_t i = 0; i < bins.size(); ++i) {
    if (i == 0 || bins[i].rank != bins[i - 1].rank) ties.emplace_back();
    count(bins[i], ties.back());
  }
  return ties;
}

}  // namespace holdfast
