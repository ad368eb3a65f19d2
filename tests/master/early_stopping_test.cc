#include "master/early_stopping.h"

#include <gtest/gtest.h>

#include <cmath>

namespace holdfast::early_stopping_test {
namespace {

TEST(EarlyStopping, KnowsWhichWayEachMetricIsBetter) {
  for (const char* error : {"loss", "log_loss", "mse", "mae", "rmse", "price_mae"}) {
    EXPECT_TRUE(is_better(error, 0.25, 0.5)) << error;
  }
  for (const char* merit : {"accuracy", "auc", "precision", "recall", "f1", "pr_auc", "top_k"}) {
    EXPECT_TRUE(is_better(merit, 0.5, 0.25)) << merit;
  }
  EXPECT_TRUE(is_better("calibration", 1.1, 0.8));
  EXPECT_TRUE(is_better("calibration", 0.9, 1.2));
  EXPECT_FALSE(is_better("calibration", 0.9, 1.2, 0.15));
}

TEST(EarlyStopping, PrefersAnyNumberToAnUndefinedScore) {
  for (const char* metric : {"loss", "auc", "calibration"}) {
    EXPECT_TRUE(is_better(metric, 0, std::nan(""))) << metric;
    EXPECT_FALSE(is_better(metric, std::nan(""), 0)) << metric;
  }
}

}  // namespace
}  // namespace holdfast::early_stopping_test
