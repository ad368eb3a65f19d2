#include "fault/rate_limiter.h"

#include <gtest/gtest.h>

namespace holdfast::allowance_test {
namespace {

using namespace std::chrono_literals;

constexpr Instant kStart{1h};

TEST(RateLimiter, SavesUpNoMoreThanABurst) {
  RateLimiter allowance(1ms, 100);
  for (const Instant now : {kStart, kStart + 1h}) {
    int grants = 0;
    while (grants < 1000 && allowance.grant(10, now)) ++grants;
    EXPECT_EQ(grants, 11);  // The last leaves it in debt.
  }
}

TEST(RateLimiter, GrantsMoreThanABurstAndThenWaitsUntilThatIsEarned) {
  RateLimiter allowance(1ms, 100);
  EXPECT_TRUE(allowance.grant(1000, kStart));
  EXPECT_FALSE(allowance.grant(1, kStart + 899ms));
  EXPECT_TRUE(allowance.grant(1, kStart + 900ms));
}

}  // namespace
}  // namespace holdfast::allowance_test
