#include "model/logit_histogram.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/random.h"
#include "model/score.h"

namespace holdfast {
namespace {

struct Answer {
  float logit = 0;
  bool is_positive = false;
  double weight = 1;
};

/// Logits in a bell about `centre`, those of positive examples a little higher.
std::vector<Answer> answers(std::size_t count, double positives, double centre, double spread) {
  RandomStream random{RandomKey(count)};
  std::vector<Answer> all(count);
  for (Answer& answer : all) {
    answer.is_positive = random.uniform() < positives;
    double bell = answer.is_positive ? -1.2 : -2;
    for (int term = 0; term < 4; ++term) bell += random.uniform();
    answer.logit = static_cast<float>(centre + (spread * bell));
    answer.weight = static_cast<double>(1 + random.below(3));
  }
  return all;
}

double exact_auc(std::vector<Answer> all) {
  std::ranges::sort(all, {}, &Answer::logit);
  double ordered = 0;
  double positive = 0;
  double negative = 0;
  for (auto tie = all.begin(); tie != all.end();) {
    std::array<double, 2> tied{};
    for (const float logit = tie->logit; tie != all.end() && tie->logit == logit; ++tie) {
      tied.at(tie->is_positive ? 1 : 0) += tie->weight;
    }
    ordered += tied[1] * (negative + (tied[0] / 2));
    negative += tied[0];
    positive += tied[1];
  }
  return ordered / (positive * negative);
}

LogitHistogram histogram_of(std::span<const Answer> all) {
  LogitCounter counter;
  for (const Answer& answer : all) counter.add(answer.logit, answer.is_positive, answer.weight);
  return counter.histogram();
}

TEST(LogitHistogram, IsNearTheExactAucWhereverTheLogitsLie) {
  for (const std::size_t count : {4000U, 20'000U, 100'000U}) {
    for (const auto& [centre, spread] :
         {std::pair{0.0, 2.0}, {0, 0.001}, {-14, 0.05}, {-200, 3}, {0, 300}}) {
      for (const double positives : {0.5, 0.02}) {
        std::vector<Answer> all = answers(count, positives, centre, spread);
        all.push_back({.logit = 1e30F});
        const LogitHistogram histogram = histogram_of(all);
        EXPECT_LE(histogram.bins.size(), LogitHistogram::kMaxBins);
        EXPECT_NEAR(histogram.auc(), exact_auc(all), 1e-4)
            << count << " about " << centre << " by " << spread << ", " << positives;
      }
    }
  }
}

TEST(LogitHistogram, IsExactForFewExamples) {
  const std::vector<Answer> all = answers(500, 0.3, -3, 2);
  EXPECT_DOUBLE_EQ(histogram_of(all).auc(), exact_auc(all));
}

TEST(LogitHistogram, PartsAddUpToTheSameAucHoweverTheyAreCut) {
  const std::vector<Answer> all = answers(60'000, 0.2, -2, 2);
  const std::span<const Answer> span = all;
  for (const std::size_t cut : {0U, 10U, 4000U, 59'999U}) {
    Score score{.logits = histogram_of(span.subspan(cut))};
    score += {.logits = histogram_of(span.first(cut))};
    EXPECT_EQ(score.value(), histogram_of(all).auc()) << cut;
  }
}

TEST(LogitHistogram, HasNoAucForOneClassOrADivergedModel) {
  EXPECT_TRUE(std::isnan(histogram_of({}).auc()));
  EXPECT_TRUE(std::isnan(histogram_of(answers(9, 0, 0, 1)).auc()));
  EXPECT_TRUE(std::isnan(histogram_of(answers(9, 1, 0, 1)).auc()));
  std::vector<Answer> all = answers(99, 0.5, 0, 1);
  all[0].logit = -std::numeric_limits<float>::infinity();
  EXPECT_DOUBLE_EQ(histogram_of(all).auc(), exact_auc(all));
  all[0].logit = std::numeric_limits<float>::quiet_NaN();
  EXPECT_TRUE(std::isnan(histogram_of(all).auc()));
}

}  // namespace
}  // namespace holdfast
