#include "master/early_stopping.h"

#include <gtest/gtest.h>

#include <cmath>

namespace holdfast::early_stopping_test {
namespace {

TEST(EarlyStopping, KnowsWhichWayEachMetricIsBetter) {
  EXPECT_TRUE(is_better(Goal::minimize, 0.25, 0.5));
  EXPECT_FALSE(is_better(Goal::minimize, 0.5, 0.25));
  EXPECT_TRUE(is_better(Goal::maximize, 0.5, 0.25));
  EXPECT_TRUE(is_better(Goal::approach_one, 1.1, 0.8));
  EXPECT_TRUE(is_better(Goal::approach_one, 0.9, 1.2));
  EXPECT_FALSE(is_better(Goal::approach_one, 0.9, 1.2, 0.15));
}

TEST(EarlyStopping, PrefersAnyNumberToAnUndefinedScore) {
  for (const Goal goal : {Goal::minimize, Goal::maximize, Goal::approach_one}) {
    EXPECT_TRUE(is_better(goal, 0, std::nan("")));
    EXPECT_FALSE(is_better(goal, std::nan(""), 0));
  }
}

}  // namespace
}  // namespace holdfast::early_stopping_test
