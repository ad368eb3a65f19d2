#include "model/score.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>

namespace holdfast {
namespace {

constexpr std::size_t kRecallSteps = 100;
constexpr std::size_t kBinsInAllRankings = 80'000;

LogitHistogram merged(const LogitHistogram& a, const LogitHistogram& b, std::size_t most_bins) {
  LogitCounter both(most_bins);
  both.add(a);
  both.add(b);
  return both.histogram();
}

double mean_average_precision(std::span<const Ranking> rankings) {
  double sum = 0;
  double count = 0;
  for (const Ranking& ranking : rankings) {
    if (ranking.objects <= 0) continue;
    sum += ranking.average_precision();
    ++count;
  }
  return count > 0 ? sum / count : std::numeric_limits<double>::quiet_NaN();
}

}  // namespace

double Ranking::average_precision() const {
  std::array<double, kRecallSteps + 1> best{};
  double found = 0;
  double tried = 0;
  std::size_t reached = 0;
  for (const LogitBin<float>& bin : std::views::reverse(finds.bins)) {
    const double in_bin = bin.positive + bin.negative;
    if (bin.positive > 0) {
      // A recall is compared as pycocotools does it, whose steps are multiples of 0.01 in doubles.
      const double recall = (found + bin.positive) / objects;
      for (; reached < best.size() && static_cast<double>(reached) * 0.01 <= recall; ++reached) {
        // Within a bin, hits and misses are taken to be evenly mixed.
        const double wanted = (static_cast<double>(reached) * 0.01 * objects) - found;
        const double hits = std::min<double>(std::max(std::ceil(wanted), 1.0), bin.positive);
        best[reached] = (found + hits) / (tried + (in_bin * hits / bin.positive));
      }
      best[reached - 1] = std::max(best[reached - 1], (found + bin.positive) / (tried + in_bin));
    }
    found += bin.positive;
    tried += in_bin;
  }
  for (std::size_t step = kRecallSteps; step-- > 0;)
    best[step] = std::max(best[step], best[step + 1]);
  return std::accumulate(best.begin(), best.end(), 0.0) / static_cast<double>(best.size());
}

std::size_t Ranking::most_bins(std::size_t rankings) {
  return std::max<std::size_t>(kBinsInAllRankings / rankings, 4);
}

double Score::value() const {
  if (!rankings.empty()) return mean_average_precision(rankings);
  if (!logits.bins.empty()) return logits.auc();
  return divisor != 0 ? sum / divisor : std::numeric_limits<double>::quiet_NaN();
}

Score& Score::operator+=(const Score& other) {
  sum += other.sum;
  divisor += other.divisor;
  logits = merged(logits, other.logits, LogitHistogram::kMaxBins);
  rankings.resize(std::max(rankings.size(), other.rankings.size()));
  for (std::size_t i = 0; i < other.rankings.size(); ++i) {
    rankings[i].objects += other.rankings[i].objects;
    rankings[i].finds =
        merged(rankings[i].finds, other.rankings[i].finds, Ranking::most_bins(rankings.size()));
  }
  return *this;
}

std::vector<std::pair<std::string, double>> values_of(std::span<const Score> scores) {
  std::vector<std::pair<std::string, double>> values;
  values.reserve(scores.size());
  for (const Score& score : scores) values.emplace_back(score.name, score.value());
  return values;
}

}  // namespace holdfast
