#include <gmock/gmock.h>

#include <limits>
#include <numbers>

#include "tests/ps/harness.h"

namespace holdfast::ps_test {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::IsEmpty;

ProcessConfig clipped_to(double norm) {
  ProcessConfig config = make_config();
  config.job.optimizer.clip_norm = norm;
  return config;
}

/// Gives the first of two shards both lanes' slices. Their sum has a norm of 8.
void push_to_half(TestServer& ps) {
  ps.deliver(kWorker, make_push(0, 0, 0), filled(1, kFloats / 2));
  ps.deliver(kWorker, make_push(0, 1, 0), filled(std::numbers::sqrt2_v<float> - 1, kFloats / 2));
}

TEST(ClippedNorm, IsTheBatchsAndNeedsNoRoundOnTheOnlyShard) {
  TestServer ps(make_sync_order, clipped_to(4));
  ps.deliver(kWorker, make_push(0, 0, 0), filled(100));
  ps.deliver(kWorker, make_push(0, 1, 0), filled(-96));
  EXPECT_THAT(floats_of(ps.pull(1).value().payload), Each(-0.5));
}

TEST(ClippedNorm, IsAwaitedByAShardThatHoldsAPart) {
  TestServer ps(make_sync_order, clipped_to(4), make_plan(2));
  EXPECT_FALSE(ps.pull(1));
  push_to_half(ps);
  push_to_half(ps);
  const auto parts = ps.take<NormPart>(kWorker);
  ASSERT_EQ(parts.size(), 1);
  EXPECT_NEAR(parts[0].body.squares.root(), 8, 1e-5);
  ps.deliver(kOtherWorker, Pull{.view = kView, .version = 1});
  EXPECT_EQ(ps.take<NormPart>(kOtherWorker).size(), 1);

  ps.deliver(kWorker, Norm{.view = successor(kView), .step = 1, .gradient_norm = 1});
  ps.deliver(kWorker, Norm{.view = kView, .step = 2, .gradient_norm = 1});
  EXPECT_TRUE(ps.next_report().waits_for_norm);
  EXPECT_FALSE(ps.last_report().late_lane);

  ps.deliver(kOtherWorker, Norm{.view = kView, .step = 1, .gradient_norm = 16});
  const Sent<Weights> answer = ps.take<Weights>(kWorker).at(0);
  EXPECT_THAT(floats_of(answer.payload), Each(-std::numbers::sqrt2_v<float> / 4));
  EXPECT_EQ(answer.body.progress.gradient_norm, 16);
  EXPECT_FALSE(ps.next_report().waits_for_norm);
}

TEST(ClippedNorm, IsNoLongerAwaitedInANewView) {
  Plan plan = make_plan(2);
  TestServer ps(make_sync_order, clipped_to(4), plan);
  push_to_half(ps);
  plan.placement.view = successor(kView);
  ps.from_master(plan);
  EXPECT_FALSE(ps.pull(1, kLeadShard, plan.placement.view));
  EXPECT_THAT(ps.take<NormPart>(kWorker), IsEmpty());
  ps.deliver(kWorker, Norm{.view = plan.placement.view, .step = 1, .gradient_norm = 16});
  EXPECT_EQ(ps.step(), 0);
}

TEST(ClippedNorm, FailsTheJobIfItIsNotFinite) {
  TestServer ps(make_sync_order, clipped_to(4));
  ps.sync_step(0, std::numeric_limits<float>::infinity());
  EXPECT_THAT(ps.last_report().failure, HasSubstr("the gradient of step 1 is not finite"));
  EXPECT_EQ(ps.step(), 0);
}

}  // namespace
}  // namespace holdfast::ps_test
