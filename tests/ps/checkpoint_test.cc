#include <gmock/gmock.h>

#include <limits>

#include "checkpoint/manifest.h"
#include "tests/ps/harness.h"

namespace holdfast::ps_test {
namespace {

using testing::Each;

/// Finishes the writes, and returns the file of `shard` at `step`, which must be the only file.
std::vector<float> saved(TestServer& ps, Step step, std::size_t shard = 0) {
  ps.runtime.run_tasks();
  EXPECT_EQ(ps.store.files.size(), 1);
  return ps.store.files.at(checkpoint_file(step, "shard-" + std::to_string(shard) + "-view-1.bin"));
}

TEST(Checkpoint, TheLeadChoosesAMultipleThatIsTwoVersionsAhead) {
  TestServer ps(make_sync_order);
  ps.sync_step(0, 1);
  // Another shard may be making version 2 already.
  ps.from_master(SaveOrder{.ticket = Ticket{1}, .every = {2}});
  ps.sync_step(1, 1);
  EXPECT_EQ(ps.pull(2).value().body.decisions.save_at, 0);
  ps.sync_step(2, 1);
  EXPECT_EQ(ps.pull(3).value().body.decisions.save_at, 4);
  EXPECT_EQ(ps.pull(2).value().body.decisions.save_at, 0);
  EXPECT_EQ(ps.last_report().save.step, 4);

  // Updates go on before the write does, and one order gives one checkpoint.
  for (Step version = 3; version < 7; ++version) ps.sync_step(version, 1);
  EXPECT_THAT(saved(ps, 4), Each(-4));
  for (Step version = 7; version < 11; ++version) ps.sync_step(version, 1);
  EXPECT_THAT(saved(ps, 4), Each(-4));
  EXPECT_EQ(ps.last_report().save.progress.step, 4);
  EXPECT_TRUE(ps.last_report().save.file);
}

TEST(Checkpoint, AnotherShardSavesTheVersionThatPushesName) {
  TestServer ps(make_sync_order, make_config(), make_plan(2));
  ps.from_master(SaveOrder{.ticket = Ticket{1}, .every = {1}});
  for (Step version = 0; version < 4; ++version) {
    for (const std::size_t lane : {0, 1}) {
      Push push = make_push(version, lane, version);
      push.shard = shard_at(1);
      push.save_at = version == 2 && lane == 0 ? 3 : 0;
      ps.deliver(kWorker, push, filled(1, kFloats / 2));
    }
  }
  EXPECT_THAT(saved(ps, 3, 1), Each(-3));
}

TEST(Checkpoint, AVersionThatTheMasterNamesIsSavedOnlyIfItIsTheNewest) {
  TestServer ps(make_sync_order);
  ps.sync_step(0, 1);
  ps.sync_step(1, 1);
  ps.from_master(SaveOrder{.ticket = Ticket{1}, .exactly = 1});
  EXPECT_EQ(ps.last_report().save.ticket, Ticket{1});
  EXPECT_FALSE(ps.last_report().save.writing);
  ps.from_master(SaveOrder{.ticket = Ticket{2}, .exactly = 2});
  EXPECT_THAT(saved(ps, 2), Each(-2));
}

TEST(Checkpoint, WeightsThatAreNotFiniteAreNotWrittenAndFailTheJob) {
  TestServer ps(make_sync_order);
  ps.sync_step(0, std::numeric_limits<float>::infinity());
  ps.from_master(SaveOrder{.ticket = Ticket{1}, .exactly = 1});
  ps.runtime.run_tasks();
  EXPECT_TRUE(ps.store.files.empty());
  EXPECT_THAT(ps.last_report().failure, testing::HasSubstr("not finite at step 1"));
}

}  // namespace
}  // namespace holdfast::ps_test
