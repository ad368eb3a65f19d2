// Faults outside steady training.

#include <fmt/core.h>

#include "tests/support/job_test.h"

namespace holdfast::bad_moment_test {
namespace {

/// The parameter is the victim.
class KilledDuring : public JobTest, public testing::WithParamInterface<std::string> {
 protected:
  /// Kills the victim once a process waits at `gate`, and then opens it.
  void kill_at(Gate& gate) {
    gate.await_arrival();
    const pid_t victim = pid_of(GetParam());
    ::kill(victim, SIGKILL);
    await("the victim's successor", [&] { return pid_of(GetParam()) != victim; });
    gate.open();
  }

  /// The worker freezes as it begins to evaluate, or the job might be over before it has noticed.
  void kill_near_the_end(std::string_view trigger) {
    Gate gate = hold_back("ps 0");
    Process& job = start(kTrain + "--workers 1 --ps 2");
    await_workers(1);
    const pid_t worker = pid_of("worker 0");
    const Tripwire pause(path("eval-images.idx"), worker, SIGSTOP);
    const Tripwire death(path(trigger), pid_of(GetParam()), SIGKILL);
    gate.open();
    await_recovery(GetParam());
    if (GetParam() != "worker 0") {
      await_frozen(worker);
      ::kill(worker, SIGCONT);
    }
    EXPECT_EQ(job.exit_status(), 0);
    expect_no_trace();
  }

  void expect_no_trace() {
    EXPECT_THAT(losses(), Contains(GetParam() + " was killed by signal 9"));
    EXPECT_THAT(result().eval, Not(IsEmpty()));
    expect_calm_weights();
  }
};

TEST_P(KilledDuring, StartUp) {
  Gate gate = hold_back(GetParam());
  Process& job = start(kTrain + "--workers 1 --ps 2");
  kill_at(gate);
  EXPECT_EQ(job.exit_status(), 0);
  expect_no_trace();
}

TEST_P(KilledDuring, ACheckpoint) {
  run_with_fault(kTrainLong + "--workers 2 --ps 2", 2, GetParam(), "out/checkpoints/step-100");
  expect_no_trace();
}

TEST_P(KilledDuring, TheLastCheckpoint) {
  run_with_fault(kTrain + "--workers 1 --ps 2", 1, GetParam(), "out/checkpoints/step-200");
  EXPECT_THAT(checkpoints(), ElementsAre(kToySteps));
  expect_no_trace();
}

TEST_P(KilledDuring, ARecovery) {
  Process& job = start(kTrainForever + "--workers 1 --ps 2");
  await_training(1);
  const Step saved = save(job);
  Gate shard(path(fmt::format("out/checkpoints/step-{}/shard-1-view-1.bin", saved)));
  ::kill(pid_of("ps 0"), SIGKILL);
  kill_at(shard);
  await_recovery("ps 0");
  await_training(1);
  stop({&job});
  EXPECT_THAT(losses(), IsSupersetOf<std::string>({"ps 0 was killed by signal 9",
                                                   GetParam() + " was killed by signal 9"}));
  expect_calm_weights_on_resuming();
}

TEST_P(KilledDuring, TheExport) { kill_near_the_end("out/export"); }

TEST_P(KilledDuring, TheEvaluation) { kill_near_the_end("eval-images.idx"); }

INSTANTIATE_TEST_SUITE_P(Each, KilledDuring, testing::Values("master", "ps 1", "worker 0"),
                         [](const auto& info) {
                           return info.param.substr(0, info.param.find(' '));
                         });

}  // namespace
}  // namespace holdfast::bad_moment_test
