#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "model/logit_histogram.h"

namespace holdfast {

/// A detector's finds of one class, judged at one overlap.
struct Ranking {
  /// What there was to find.
  double objects = 0;
  /// By the logit of its score: the positive ones found an object that no better one had.
  LogitHistogram finds;

  /// As COCO's: the mean of the best precision at or beyond each of 101 recalls.
  double average_precision() const;

  /// For each of so many rankings of one score, which then takes about 1 MB in a message at most.
  static std::size_t most_bins(std::size_t rankings);
};

/// The loss or a metric over some examples, in terms that add up over parts of the data.
struct Score {
  std::string name;
  /// Every metric but AUC and mAP is the ratio of two sums.
  double sum = 0;
  double divisor = 0;
  /// For AUC.
  LogitHistogram logits;
  /// For mAP: the mean over those that have objects.
  std::vector<Ranking> rankings;

  /// NaN where it is undefined: for no examples, or a recall without a positive one.
  double value() const;

  /// Adds the same metric's score on other examples.
  Score& operator+=(const Score& other);
};

/// Each one's name and value.
std::vector<std::pair<std::string, double>> values_of(std::span<const Score> scores);

}  // namespace holdfast
