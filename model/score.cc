#include "model/score.h"

#include <limits>

namespace holdfast {

double Score::value() const {
  if (!logits.bins.empty()) return logits.auc();
  return divisor != 0 ? sum / divisor : std::numeric_limits<double>::quiet_NaN();
}

Score& Score::operator+=(const Score& other) {
  sum += other.sum;
  divisor += other.divisor;
  LogitCounter both;
  both.add(logits);
  both.add(other.logits);
  logits = both.histogram();
  return *this;
}

std::vector<std::pair<std::string, double>> values_of(std::span<const Score> scores) {
  std::vector<std::pair<std::string, double>> values;
  values.reserve(scores.size());
  for (const Score& score : scores) values.emplace_back(score.name, score.value());
  return values;
}

}  // namespace holdfast
