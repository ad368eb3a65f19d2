#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "model/logit_histogram.h"

namespace holdfast {

/// The loss or a metric over some examples, in terms that add up over parts of the data.
struct Score {
  std::string name;
  /// Every metric but AUC is the ratio of two sums.
  double sum = 0;
  double divisor = 0;
  /// For AUC.
  LogitHistogram logits;

  /// NaN where it is undefined: for no examples, or a recall without a positive one.
  double value() const;

  /// Adds the same metric's score on other examples.
  Score& operator+=(const Score& other);
};

/// Each one's name and value.
std::vector<std::pair<std::string, double>> values_of(std::span<const Score> scores);

}  // namespace holdfast
