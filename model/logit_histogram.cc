#include "model/logit_histogram.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace holdfast {
namespace {

constexpr double kFinestBinsPerUnit = 0x1p20;
/// So that the finest bins can be numbered in 32 bits.
constexpr double kLargestLogit = 2047;
constexpr std::uint32_t kCoarsest = 31;

}  // namespace

double LogitHistogram::auc() const {
  double positive = 0;
  double negative = 0;
  double ordered = 0;
  for (const LogitBin<float>& bin : bins) {
    ordered += bin.positive * (negative + (0.5 * bin.negative));
    positive += bin.positive;
    negative += bin.negative;
  }
  return positive > 0 && negative > 0 ? ordered / (positive * negative)
                                      : std::numeric_limits<double>::quiet_NaN();
}

void LogitCounter::add(float logit, bool is_positive, double weight) {
  if (std::isnan(logit)) {
    // A model that has diverged has no AUC.
    bins_.push_back({.positive = logit, .negative = logit});
  } else {
    const double bounded = std::clamp<double>(logit, -kLargestLogit, kLargestLogit);
    const auto finest = static_cast<std::int32_t>(std::floor(bounded * kFinestBinsPerUnit));
    bins_.push_back({.index = finest >> coarseness_,
                     .positive = is_positive ? weight : 0,
                     .negative = is_positive ? 0 : weight});
  }
  if (bins_.size() > 8 * most_bins_) compact();
}

void LogitCounter::add(const LogitHistogram& other) {
  const std::uint32_t theirs = std::min(other.coarseness, kCoarsest);
  if (theirs > coarseness_) coarsen(theirs);
  for (const LogitBin<float>& bin : other.bins) {
    bins_.push_back({.index = bin.index >> (coarseness_ - theirs),
                     .positive = bin.positive,
                     .negative = bin.negative});
  }
  compact();
}

LogitHistogram LogitCounter::histogram() const {
  LogitCounter all = *this;
  all.compact();
  LogitHistogram result{.coarseness = all.coarseness_};
  for (const LogitBin<double>& bin : all.bins_) {
    result.bins.push_back({.index = bin.index,
                           .positive = static_cast<float>(bin.positive),
                           .negative = static_cast<float>(bin.negative)});
  }
  return result;
}

void LogitCounter::coarsen(std::uint32_t coarseness) {
  for (LogitBin<double>& bin : bins_) bin.index >>= coarseness - coarseness_;
  coarseness_ = coarseness;
}

void LogitCounter::compact() {
  std::ranges::sort(bins_, {}, &LogitBin<double>::index);
  while (true) {
    std::size_t kept = 0;
    for (const LogitBin<double>& bin : bins_) {
      if (kept > 0 && bins_[kept - 1].index == bin.index) {
        bins_[kept - 1].positive += bin.positive;
        bins_[kept - 1].negative += bin.negative;
      } else {
        bins_[kept++] = bin;
      }
    }
    bins_.resize(kept);
    if (kept <= most_bins_) return;
    coarsen(coarseness_ + 1);
  }
}

}  // namespace holdfast
