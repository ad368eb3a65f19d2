#include <gmock/gmock.h>

#include <utility>

#include "tests/ps/harness.h"

namespace holdfast::ps_test {
namespace {

using namespace std::chrono_literals;

/// Server 0 as a shard's primary, and server 1 as its follower. Frames pass only when told to.
struct ServerPair {
  ServerPair(const MakeUpdateOrder& make_order, const ProcessConfig& config)
      : primary(make_order, config, make_plan(1, 0, 1), 0),
        follower(make_order, config, make_plan(1, 0, 1), 1) {}

  /// False if `from` had sent nothing on `out`.
  static bool pass(TestServer& from, LinkId out, TestServer& to, LinkId in) {
    bool has_passed = false;
    for (Frame& frame : std::exchange(from.runtime.sent, {})) {
      if (frame.link == out) {
        to.server.on_frame(in, frame.bytes, frame.payload);
        has_passed = true;
      } else {
        from.runtime.sent.push_back(std::move(frame));
      }
    }
    return has_passed;
  }

  LinkId link() const { return follower.runtime.dialled.at("ps0"); }
  bool to_follower() { return pass(primary, kFollower, follower, link()); }
  bool to_primary() { return pass(follower, link(), primary, kFollower); }
  void settle() {
    do {
      to_primary();
    } while (to_follower());
  }

  /// Returns the new view.
  View promote() {
    Plan plan = make_plan(1, 1);
    plan.placement.view = successor(kView);
    follower.from_master(plan);
    return plan.placement.view;
  }

  TestServer primary;
  TestServer follower;
};

/// With state in the optimizer, and a table.
ProcessConfig stateful_config() {
  ProcessConfig config = make_config(true);
  config.job.optimizer.type = OptimizerSpec::Type::adam;
  return config;
}

void expect_same_answer(const Sent<Weights>& a, const Sent<Weights>& b) {
  EXPECT_EQ(floats_of(a.payload), floats_of(b.payload));
  EXPECT_TRUE(std::ranges::equal(Codec().encode(&a.body), Codec().encode(&b.body)));
}

TEST(Follower, NothingIsPublishedBeforeTheFollowerHasIt) {
  ServerPair pair(make_sync_order, make_config());
  pair.settle();
  pair.primary.sync_step(0, 1);
  EXPECT_FALSE(pair.primary.pull(1));
  pair.to_follower();
  pair.primary.wait(1s);
  const ShardReport report = pair.primary.last_report();
  EXPECT_EQ(report.progress.value().step, 0);
  EXPECT_EQ(report.follower_late_for, 1s);
  EXPECT_EQ(report.late_lane, std::nullopt);
  EXPECT_TRUE(pair.primary.take<Weights>(kWorker).empty());

  pair.to_primary();
  EXPECT_EQ(pair.primary.take<Weights>(kWorker).at(0).body.progress.step, 1);
}

TEST(Follower, AnAsyncPushIsAnsweredOnlyWhenTheFollowerHasItsUpdate) {
  ServerPair pair(make_async_order, make_config());
  pair.settle();
  pair.primary.deliver(kWorker, make_push(0, 0, 0), filled(1));
  pair.primary.deliver(kOtherWorker, make_push(0, 1, 0), filled(1));
  EXPECT_TRUE(pair.primary.take<PushReply>(kWorker).empty());
  EXPECT_EQ(pair.primary.pull(0).value().body.progress.step, 0);

  pair.to_follower();
  pair.to_primary();
  EXPECT_EQ(pair.primary.take<PushReply>(kWorker).at(0).body.ordered_as, 1);
  EXPECT_TRUE(pair.primary.take<PushReply>(kOtherWorker).empty());
  pair.settle();
  EXPECT_EQ(pair.primary.take<PushReply>(kOtherWorker).at(0).body.ordered_as, 2);
}

TEST(Follower, TrainingGoesOnWhileItCatchesUpAndOnlyThenIsItABackup) {
  ServerPair pair(make_sync_order, make_config());
  pair.to_primary();
  pair.primary.sync_step(0, 1);
  EXPECT_EQ(pair.primary.step(), 1);
  EXPECT_EQ(pair.primary.last_report().backed_by, Pairing::none);
  pair.settle();
  EXPECT_EQ(pair.primary.last_report().backed_by, Pairing{1});
}

TEST(Follower, AnUpdateThatWasLostWithALinkIsSentAgain) {
  ServerPair pair(make_sync_order, make_config());
  pair.settle();
  pair.primary.sync_step(0, 1);
  ASSERT_EQ(pair.primary.take<Update>(kFollower).size(), 1);
  pair.follower.server.on_close(pair.link(), "it broke");
  pair.follower.wait(1s);
  pair.to_primary();
  EXPECT_TRUE(pair.primary.take<SnapshotPart>(kFollower).empty());
  pair.settle();
  EXPECT_EQ(pair.primary.step(), 1);
}

TEST(Follower, OncePromotedItHasTheSameVersionsRowsAndOptimizerState) {
  // The snapshot is taken before, among and after the updates.
  for (Step snapshot_at = 0; snapshot_at <= 3; ++snapshot_at) {
    ServerPair pair(make_sync_order, stateful_config());
    pair.primary.from_master(SaveOrder{.ticket = Ticket{1}, .every = {4}});
    for (Step version = 0; version < 3; ++version) {
      if (version >= snapshot_at) pair.settle();
      pair.primary.deliver(kWorker, RowGradients{}, row_gradient(7, 1));
      pair.primary.sync_step(version, 0.3F + static_cast<float>(version));
    }
    pair.settle();
    const View view = pair.promote();
    EXPECT_EQ(pair.follower.pull(3, kLeadShard, view).value().body.decisions.save_at, 4);
    for (const Step version : {2, 3}) {
      expect_same_answer(pair.follower.pull(version, kLeadShard, view).value(),
                         pair.primary.pull(version).value());
      EXPECT_EQ(pair.follower.pull_row(version, 7, view), pair.primary.pull_row(version, 7));
    }

    pair.primary.from_master(make_plan());
    pair.primary.sync_step(3, -1);
    for (const std::size_t lane : {0, 1}) {
      Push push = make_push(3, lane, 3);
      push.view = view;
      pair.follower.deliver(kWorker, push, filled(-1));
    }
    expect_same_answer(pair.follower.pull(4, kLeadShard, view).value(),
                       pair.primary.pull(4).value());
  }
}

/// Two tensors under PyTorch's Adam.
ProcessConfig torch_config() {
  ProcessConfig config = make_config();
  ParameterLayout& layout = config.model.layout;
  layout.tensors = {
      {.name = "used", .shape = {kFloats / 2}, .torch_group = 0},
      {.name = "idle", .shape = {kFloats / 2}, .offset = kFloats / 2, .torch_group = 0}};
  layout.torch_groups = {{.type = TorchGroup::Type::adam, .amsgrad = true}};
  return config;
}

/// Pushes a gradient of 3 from the lanes that the update of `version` takes.
void torch_step(TestServer& server, bool is_async, Step version, View view,
                const std::vector<std::uint32_t>& unused) {
  for (std::size_t lane = 0; lane < (is_async ? 1 : 2); ++lane) {
    Push push = make_push(version, lane, version);
    push.view = view;
    push.slices.front().groups = {{.lr = 1, .momentum = 0.9, .square_decay = 0.999}};
    push.slices.front().unused = unused;
    server.deliver(kWorker, push, filled(3));
  }
}

TEST(Follower, OncePromotedItKnowsHowOftenEachTensorWasUpdated) {
  for (const bool is_async : {false, true}) {
    for (Step snapshot_at = 0; snapshot_at <= 3; ++snapshot_at) {
      ServerPair pair(is_async ? make_async_order : make_sync_order, torch_config());
      for (Step version = 0; version < 3; ++version) {
        if (version >= snapshot_at) pair.settle();
        torch_step(pair.primary, is_async, version, kView,
                   std::vector<std::uint32_t>(version == 1 ? 0 : 1, 1));
      }
      pair.settle();
      const View view = pair.promote();
      torch_step(pair.follower, is_async, 3, view, {});
      const Sent<Weights> answer = pair.follower.pull(4, kLeadShard, view).value();
      EXPECT_THAT(answer.body.progress.idle_steps, testing::ElementsAre(0, 2));
      // With the right bias correction, a steady gradient moves a weight by the rate each time.
      EXPECT_NEAR(floats_of(answer.payload).front(), -4, 1e-5);
      EXPECT_NEAR(floats_of(answer.payload).back(), -2, 1e-5);
    }
  }
}

TEST(Follower, OncePromotedItKnowsTheAsyncOrder) {
  ServerPair pair(make_async_order, stateful_config());
  pair.primary.deliver(kOtherWorker, make_push(0, 1, 0), filled(1));
  pair.settle();
  pair.primary.deliver(kOtherWorker, make_push(0, 0, 0), filled(2));
  pair.settle();
  const View view = pair.promote();
  const Sent<Weights> answer = pair.follower.pull(0, kLeadShard, view).value();
  EXPECT_EQ(answer.body.decisions.ordered.size(), 2);
  expect_same_answer(answer, pair.primary.pull(0).value());
}

}  // namespace
}  // namespace holdfast::ps_test
