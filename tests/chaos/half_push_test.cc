// The hard case: a worker dies when one server has its slice and another has not.

#include "tests/chaos/relay.h"
#include "tests/support/job_test.h"
#include "tests/support/sandbox.h"
#include "tests/support/tf_cluster.h"

namespace holdfast::half_push_test {
namespace {

/// The parameter is the server that misses the push.
class HalfPush : public JobTest, public testing::WithParamInterface<int> {};

TEST_P(HalfPush, IsComputedAgainFromTheVersionThatTheOtherServerHasLeft) {
  SKIP_WITHOUT_SANDBOX();
  // To the victim alone, the servers' host name means the relays.
  const TfCluster cluster({{"chief", 1}, {"worker", 1}, {"ps", 2}}, "localhost");
  const Sandbox sandbox("--mount");
  write_file(path("hosts"), std::string(Relay::kHost) + " localhost\n");
  sandbox.resolve_names_from(path("hosts"));
  const Relay to_master(cluster.port("chief"));
  Relay behind(cluster.port("ps", GetParam()));
  const Relay ahead(cluster.port("ps", 1 - GetParam()));

  // With an aligned pair of slices each, a worker makes one push a step.
  const std::string slices = "--set train.slices=4 ";
  const std::string train = kTrainForever + slices + "--set cluster.transport=tcp";
  const std::vector tasks{
      &start(cluster.task("chief") + train), &start(cluster.task("ps", 0) + train),
      &start(cluster.task("ps", 1) + train), &start(sandbox.enter(cluster.task("worker") + train))};
  await_training(2);
  const pid_t victim = pid_of("worker 0");

  behind.withhold_next_push();
  await("the shards to stand at different steps", [&] {
    return behind.withheld_version() > 0 && ahead.served_version() > behind.withheld_version();
  });
  EXPECT_EQ(ahead.served_version(), behind.withheld_version() + 1);
  EXPECT_EQ(behind.served_version(), behind.withheld_version());
  ::kill(victim, SIGKILL);

  await_recovery("worker 0");
  await_training(2);
  stop(tasks);
  EXPECT_THAT(losses(), Contains("worker 0 was killed by signal 9"));
  for (const Recovery& recovery : result().recoveries) EXPECT_EQ(recovery.steps_replayed, 0);
  expect_calm_weights_on_resuming(slices);
}

INSTANTIATE_TEST_SUITE_P(MissedByServer, HalfPush, testing::Values(0, 1));

}  // namespace
}  // namespace holdfast::half_push_test
