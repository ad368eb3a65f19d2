#include <gmock/gmock.h>

#include <limits>

#include "tests/ps/harness.h"

namespace holdfast::ps_test {
namespace {

using namespace std::chrono_literals;
using testing::Each;

/// The place that the lead shard gives to `push`; nothing if it refuses it.
std::optional<Step> place_of(TestServer& ps, const Push& push) {
  ps.deliver(kOtherWorker, push, filled(1));
  return ps.take<PushReply>(kOtherWorker).at(0).body.ordered_as;
}

TEST(Async, TheLeadOrdersPushesAsTheyComeAndRemembersEachLanesLast) {
  TestServer ps(make_async_order);
  EXPECT_EQ(place_of(ps, make_push(0, 1, 0)), 1);
  EXPECT_EQ(place_of(ps, make_push(0, 1, 1)), 2);
  EXPECT_EQ(place_of(ps, make_push(0, 0, 0)), 3);

  const Sent<Weights> answer = ps.pull(0).value();
  EXPECT_THAT(floats_of(answer.payload), Each(-3));
  EXPECT_THAT(answer.body.requests,
              testing::ElementsAre(make_push(3, 0, 1).slices.front().request,
                                   make_push(3, 1, 2).slices.front().request));
  const std::vector<OrderedUpdate>& ordered = answer.body.decisions.ordered;
  ASSERT_EQ(ordered.size(), 2);
  EXPECT_EQ(ordered[0].step, 3);
  EXPECT_EQ(ordered[1].step, 2);
  EXPECT_EQ(ordered[1].request, make_push(0, 1, 1).slices.front().request);
}

TEST(Async, ARepeatedPushIsRefused) {
  TestServer ps(make_async_order);
  EXPECT_EQ(place_of(ps, make_push(0, 0, 0)), 1);
  EXPECT_EQ(place_of(ps, make_push(1, 0, 0)), std::nullopt);
  EXPECT_EQ(ps.step(), 1);
}

TEST(Async, AStalePushIsRefused) {
  ProcessConfig config = make_config();
  config.job.train.max_staleness = 1;
  TestServer ps(make_async_order, config);
  EXPECT_EQ(place_of(ps, make_push(0, 0, 0)), 1);
  EXPECT_EQ(place_of(ps, make_push(0, 0, 1)), 2);
  EXPECT_EQ(place_of(ps, make_push(0, 1, 0)), std::nullopt);
  EXPECT_EQ(place_of(ps, make_push(1, 1, 0)), 3);
}

TEST(Async, APushBeyondThePlansLimitIsRefused) {
  Plan plan = make_plan();
  plan.limit.steps = 1;
  TestServer ps(make_async_order, make_config(), plan);
  EXPECT_EQ(place_of(ps, make_push(0, 0, 0)), 1);
  EXPECT_EQ(place_of(ps, make_push(0, 1, 0)), std::nullopt);
  ps.from_master(make_plan());
  EXPECT_EQ(place_of(ps, make_push(0, 1, 0)), 2);
}

TEST(Async, AnotherShardAppliesEachUpdateOnceInTheLeadsOrder) {
  ProcessConfig config = make_config();
  config.job.optimizer.momentum = 0.5;
  TestServer ps(make_async_order, config, make_plan(2));
  const ShardId shard = shard_at(1);
  const auto push_as = [&](Step place, float gradient) {
    Push push = make_push(0, place - 1, 0);
    push.shard = shard;
    push.ordered_as = place;
    ps.deliver(kOtherWorker, push, filled(gradient, kFloats / 2));
  };
  push_as(2, 8);
  push_as(2, 8);
  EXPECT_EQ(ps.step(shard), 0);
  push_as(1, 2);
  push_as(1, 2);
  EXPECT_EQ(ps.step(shard), 2);
  // The other order would give -14.
  EXPECT_THAT(floats_of(ps.pull(0, shard).value().payload), Each(-11));
  EXPECT_TRUE(ps.take<PushReply>(kOtherWorker).empty());
  EXPECT_EQ(ps.last_report(shard).late_lane, std::nullopt);
}

TEST(Async, PulledWeightsStayAsTheyAreUntilTheNextPull) {
  TestServer ps(make_async_order);
  // As a worker on the same host does, this reads the server's memory without holding it.
  const std::span<const float> in_place = ps.pull(0).value().payload.values();
  for (Step version = 0; version < 6; ++version) place_of(ps, make_push(version, 0, version));
  EXPECT_EQ(ps.step(), 6);
  EXPECT_THAT(std::vector(in_place.begin(), in_place.end()), Each(0));
}

TEST(Async, RowsAreReadAsOfTheNewestVersion) {
  TestServer ps(make_async_order, make_config(true));
  for (Step version = 0; version < 2; ++version) {
    ps.deliver(kOtherWorker, RowGradients{}, row_gradient(7, 1));
    place_of(ps, make_push(version, 0, version));
  }
  EXPECT_EQ(ps.pull_row(0, 7), -2);
}

TEST(Async, ALossThatIsNotFiniteFailsTheJobWithoutAnUpdate) {
  TestServer ps(make_async_order);
  Push bad = make_push(0, 0, 0);
  bad.slices.front().loss = std::numeric_limits<double>::infinity();
  ps.deliver(kWorker, bad, filled(1));
  EXPECT_THAT(ps.last_report().failure, testing::HasSubstr("not finite (inf)"));
  ps.deliver(kWorker, make_push(0, 1, 0), filled(1));
  EXPECT_TRUE(ps.take<PushReply>(kWorker).empty());
  EXPECT_EQ(ps.step(), 0);
}

TEST(Async, TheLateLaneIsTheLongestSilentThatHasExamplesLeft) {
  TestServer ps(make_async_order);
  ps.wait(1s);
  place_of(ps, make_push(0, 0, 0));
  ps.wait(1s);
  EXPECT_EQ(ps.last_report().late_lane, lane_at(1));
  EXPECT_EQ(ps.last_report().late_for, 2s);

  const auto push_last = [&](std::size_t lane, std::uint64_t taken) {
    Push push = make_push(1, lane, taken);
    push.slices.front().next.dry = true;
    place_of(ps, push);
  };
  push_last(0, 1);
  ps.wait(1s);
  place_of(ps, make_push(1, 1, 0));
  ps.wait(1s);
  EXPECT_EQ(ps.last_report().late_lane, lane_at(1));
  EXPECT_EQ(ps.last_report().late_for, 1s);

  // The time for which lane 0 was dry does not count against it in the next epoch.
  push_last(1, 1);
  EXPECT_EQ(ps.next_report().late_for, kHeartbeat);
}

}  // namespace
}  // namespace holdfast::ps_test
