#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace holdfast {

/// The loss or a metric over some examples.
struct Score {
  std::string name;
  /// NaN where it is undefined: for no examples, or a recall without a positive one.
  double value = 0;
  /// What the best constant answer scores on the same examples, where that says anything.
  std::optional<double> baseline;
  bool beats_baseline = false;
  /// The name of the class that the score is for; empty if it is for none.
  std::string positive;
};

/// Each score's name and value.
inline std::vector<std::pair<std::string, double>> values_of(std::span<const Score> scores) {
  std::vector<std::pair<std::string, double>> values;
  values.reserve(scores.size());
  for (const Score& score : scores) values.emplace_back(score.name, score.value);
  return values;
}

}  // namespace holdfast
