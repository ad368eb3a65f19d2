#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace holdfast {

/// The weight of the examples whose logits fall into one interval.
template <class Weight>
struct LogitBin {
  std::int32_t index = 0;
  Weight positive = 0;
  Weight negative = 0;
};

/// All that AUC needs to know of any number of examples. Only the bins that hold some are kept, and
/// they are as narrow as kMaxBins allows, so it is as sharp for logits that lie close together, or
/// far from zero, as for any others.
struct LogitHistogram {
  /// 36 KB in a message.
  static constexpr std::size_t kMaxBins = 3000;

  /// A bin is 2 ^ (coarseness - 20) wide.
  std::uint32_t coarseness = 0;
  /// Rising.
  std::vector<LogitBin<float>> bins;

  /// Examples in one bin are tied. NaN unless there are both classes.
  double auc() const;
};

/// Collects examples and other histograms in bounded memory. The bins that it ends with do not
/// depend on their order, or on how the examples were shared out.
class LogitCounter {
 public:
  /// `most_bins` is at least 2.
  explicit LogitCounter(std::size_t most_bins = LogitHistogram::kMaxBins) : most_bins_(most_bins) {}

  void add(float logit, bool is_positive, double weight);
  void add(const LogitHistogram& other);

  LogitHistogram histogram() const;

 private:
  void coarsen(std::uint32_t coarseness);
  /// Leaves at most `most_bins_`, distinct and rising.
  void compact();

  std::size_t most_bins_;
  std::uint32_t coarseness_ = 0;
  std::vector<LogitBin<double>> bins_;
};

}  // namespace holdfast
