#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <limits>

#include "core/protocol/packed_arrays.h"
#include "tests/ps/harness.h"

namespace holdfast::ps_test {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::HasSubstr;

/// Along the tree they add up to 16, and from left to right to 19.
constexpr std::array<float, 4> kTerms{1e8, 16, -1e8, 3};

ProcessConfig four_lanes() {
  ProcessConfig config = make_config();
  config.job.train.slices = 4;
  return config;
}

TEST(Sync, AWholeTreeMakesOneVersionInAnyOrderAndWithDuplicates) {
  std::array<std::size_t, 4> lanes{0, 1, 2, 3};
  do {
    TestServer ps(make_sync_order, four_lanes());
    for (const std::size_t lane : lanes) {
      EXPECT_FALSE(ps.pull(1));
      ps.deliver(kWorker, make_push(0, lane, 0), filled(kTerms.at(lane)));
      ps.deliver(kOtherWorker, make_push(0, lane, 0), filled(kTerms.at(lane)));
    }
    const Sent<Weights> answer = ps.take<Weights>(kWorker).at(0);
    EXPECT_THAT(floats_of(answer.payload), Each(-4));
    EXPECT_EQ(answer.body.progress.examples, 4);
    EXPECT_EQ(ps.step(), 1);
  } while (std::ranges::next_permutation(lanes).found);
}

TEST(Sync, ASubtreeCountsInPlaceOfTheSlicesThatItCovers) {
  TestServer ps(make_sync_order, four_lanes());
  Push left = make_push(0, 0, 0);
  left.slices.push_back(make_push(0, 1, 0).slices.front());
  ps.deliver(kWorker, make_push(0, 0, 0), filled(kTerms[0]));
  ps.deliver(kOtherWorker, left, filled(kTerms[0] + kTerms[1]));
  for (std::size_t lane = 1; lane < 4; ++lane) {
    ps.deliver(kWorker, make_push(0, lane, 0), filled(kTerms.at(lane)));
  }
  EXPECT_THAT(floats_of(ps.pull(1).value().payload), Each(-4));
}

TEST(Sync, APushForAnotherVersionIsIgnored) {
  TestServer ps(make_sync_order);
  ps.sync_step(0, 1);
  ps.sync_step(0, 100);
  ps.sync_step(2, 100);
  EXPECT_EQ(ps.step(), 1);
  ps.sync_step(1, 2);
  EXPECT_THAT(floats_of(ps.pull(2).value().payload), Each(-3));
}

TEST(Sync, ANewViewDropsWaitingPushesAndIgnoresTheOldView) {
  TestServer ps(make_sync_order);
  ps.deliver(kWorker, make_push(0, 0, 0), filled(100));
  Plan plan = make_plan();
  const View view = plan.placement.view = successor(kView);
  ps.from_master(plan);
  ps.sync_step(0, 100);
  EXPECT_FALSE(ps.pull(0));

  for (const std::size_t lane : {1, 0}) {
    EXPECT_EQ(ps.step(), 0);
    Push push = make_push(0, lane, 0);
    push.view = view;
    ps.deliver(kWorker, push, filled(1));
  }
  EXPECT_THAT(floats_of(ps.pull(1, kLeadShard, view).value().payload), Each(-1));
}

TEST(Sync, TheLastTwoVersionsCanBePulledAndOlderOnesAreSuperseded) {
  TestServer ps(make_sync_order);
  for (Step version = 0; version < 3; ++version) ps.sync_step(version, 1);
  EXPECT_THAT(floats_of(ps.pull(3).value().payload), Each(-3));

  const Sent<Weights> previous = ps.pull(2).value();
  EXPECT_THAT(floats_of(previous.payload), Each(-2));
  EXPECT_EQ(previous.body.newest, 3);
  EXPECT_THAT(
      previous.body.requests,
      testing::ElementsAre(
          SliceRequest{.lane = lane_at(0), .lanes = 2, .examples = 3, .from = {.taken = 2}},
          SliceRequest{.lane = lane_at(1), .lanes = 2, .examples = 2, .from = {.taken = 2}}));

  EXPECT_FALSE(ps.pull(1));
  EXPECT_EQ(ps.take<Superseded>(kWorker).at(0).body.oldest, 2);
}

TEST(Sync, RowsAreReadAsOfTheVersionThatIsAskedFor) {
  TestServer ps(make_sync_order, make_config(true));
  for (Step version = 0; version < 2; ++version) {
    ps.deliver(kWorker, RowGradients{}, row_gradient(7, 2));
    ps.sync_step(version, 1);
  }
  EXPECT_EQ(ps.pull_row(2, 7), -2);
  EXPECT_EQ(ps.pull_row(1, 7), -1);
  EXPECT_EQ(ps.pull_row(0, 7), std::nullopt);
  EXPECT_EQ(ps.pull_row(2, 8), 0);
  EXPECT_EQ(ps.next_report().rows, 1);
}

TEST(Sync, RowsThatArePulledAheadArePatchedOnceAndOnlyForTheNextVersion) {
  TestServer ps(make_sync_order, make_config(true));
  const auto pull_ahead = [&](Step version) {
    PackedArrayWriter writer(Memory::heap);
    const std::array<RowId, 3> ids{5, 7, 9};
    writer.add<RowId>(ids);
    ps.deliver(kWorker, PullRows{.view = kView, .version = version, .serial = 4, .is_ahead = true},
               writer.seal());
    return ps.take<PulledRows>(kWorker);
  };
  const auto step = [&](Step version) {
    ps.deliver(kWorker, RowGradients{}, row_gradient(7, 2));
    ps.sync_step(version, 1);
  };
  step(0);
  EXPECT_TRUE(pull_ahead(1).empty());
  EXPECT_THAT(floats_of(pull_ahead(2).at(0).payload), testing::ElementsAre(0, -1, 0));
  step(1);
  ps.pull(2);
  ps.pull(2);
  const std::vector<Sent<RowPatch>> patches = ps.take<RowPatch>(kWorker);
  ASSERT_EQ(patches.size(), 1);
  EXPECT_THAT(patches[0].body.counts, testing::ElementsAre(1));
  EXPECT_EQ(std::bit_cast<std::uint32_t>(floats_of(patches[0].payload).at(0)), 1);
  EXPECT_EQ(floats_of(patches[0].payload).at(1), -2);

  // Only the last update is known, so a shard that has made two sends none.
  pull_ahead(3);
  step(2);
  step(3);
  ps.pull(3);
  EXPECT_TRUE(ps.take<RowPatch>(kWorker).empty());
}

TEST(Sync, ALossThatIsNotFiniteFailsTheJobWithoutAnUpdate) {
  TestServer ps(make_sync_order);
  Push bad = make_push(0, 1, 0);
  bad.slices.front().loss = std::numeric_limits<double>::quiet_NaN();
  ps.deliver(kWorker, make_push(0, 0, 0), filled(1));
  ps.deliver(kWorker, bad, filled(1));
  EXPECT_THAT(ps.last_report().failure, HasSubstr("not finite (nan) in slice 1 of step 1"));

  ps.sync_step(0, 1);
  EXPECT_EQ(ps.step(), 0);
  EXPECT_THAT(floats_of(ps.pull(0).value().payload), Each(0));
}

TEST(Sync, TooMuchDamageInAnEpochFailsTheJobWithoutAnUpdate) {
  ProcessConfig config = make_config();
  config.job.data.max_bad_records = 2;
  TestServer ps(make_sync_order, config);
  for (Step version = 0; version < 3; ++version) {
    EXPECT_EQ(ps.last_report().failure, "");
    Push damaged = make_push(version, 0, version);
    damaged.slices.front().omitted.damaged = 1;
    damaged.slices.front().damage = "record " + std::to_string(version);
    ps.deliver(kWorker, damaged, filled(1));
    ps.deliver(kWorker, make_push(version, 1, version), filled(1));
  }
  EXPECT_THAT(ps.last_report().failure, HasSubstr("the last is record 2"));
  EXPECT_EQ(ps.step(), 2);
}

TEST(Sync, TheLateLaneIsTheFirstMissingSinceTheLastVersionOrPlan) {
  TestServer ps(make_sync_order);
  ps.wait(5s);
  ps.sync_step(0, 1);
  ps.wait(1s);
  EXPECT_EQ(ps.last_report().late_lane, lane_at(0));

  ps.deliver(kWorker, make_push(1, 0, 1), filled(1));
  ps.wait(1s);
  EXPECT_EQ(ps.last_report().late_lane, lane_at(1));
  EXPECT_EQ(ps.last_report().late_for, 2s);

  Plan plan = make_plan();
  ps.from_master(plan);
  EXPECT_EQ(ps.next_report().late_for, kHeartbeat);

  plan.limit.steps = 1;
  ps.from_master(plan);
  EXPECT_EQ(ps.next_report().late_lane, std::nullopt);
}

TEST(Sync, APauseIsReportedAtOnceAndIsNotTakenForTheStepTime) {
  TestServer ps(make_sync_order);
  ps.wait(1s);
  ps.sync_step(0, 1);
  ps.wait(7s);
  for (const std::size_t lane : {0, 1}) {
    Push push = make_push(1, lane, 1);
    push.revision = Revision{2};
    ps.deliver(kWorker, push, filled(1));
  }
  const ShardReport report = ps.last_report();
  EXPECT_EQ(report.trained_under, Revision{2});
  EXPECT_EQ(report.paused_for, 7s);
  EXPECT_EQ(report.step_time, 1s);
}

TEST(Sync, APauseIsKeptUntilAMasterCanHearOfIt) {
  TestServer ps(make_sync_order);
  const auto step_under = [&](Step version, Revision revision) {
    for (const std::size_t lane : {0, 1}) {
      Push push = make_push(version, lane, version);
      push.revision = revision;
      ps.deliver(kWorker, push, filled(1));
    }
  };
  ps.runtime.time += 7s;
  step_under(0, Revision{2});
  ps.runtime.time += 4ms;
  step_under(1, Revision{3});
  EXPECT_EQ(ps.next_report().paused_for, 7s);
  step_under(2, Revision{4});
  EXPECT_EQ(ps.last_report().paused_for, kHeartbeat);
}

}  // namespace
}  // namespace holdfast::ps_test
