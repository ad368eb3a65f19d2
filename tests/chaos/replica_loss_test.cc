// One replica is killed, frozen or cancelled, and its supervisor lives.

#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "core/base/error.h"
#include "tests/support/job_test.h"
#include "tests/support/tf_cluster.h"

namespace holdfast::replica_loss_test {
namespace {

class KilledWorker : public JobTest {
 protected:
  void expect_recovery(const Process& chief) {
    EXPECT_THAT(losses(), Contains("worker 1 was killed by signal 9"));
    EXPECT_THAT(chief.output(),
                ContainsRegex("\nworker 1 on 127.0.0.1 was killed by signal 9 at step [0-9]+; "
                              "(worker 0 took its slices|it took its slices up again); "
                              "paused [0-9.]+ m?s\n"));
    const Recovery recovery = recovery_of("worker 1");
    EXPECT_THAT(recovery.step, AllOf(testing::Gt(0), testing::Lt(kLongSteps)));
    EXPECT_EQ(recovery.steps_replayed, 0);
    expect_calm_weights();
  }
};

TEST_F(KilledWorker, Locally) {
  expect_recovery(run_with_fault(kTrainLong + "--workers 2 --ps 2", 2, "worker 1"));
}

TEST_F(KilledWorker, UnderPlainMpirun) {
  expect_recovery(run_with_fault("mpirun -np 2 " + kTrainLong, 2, "worker 1"));
}

TEST_F(KilledWorker, UnderTfConfig) {
  const TfCluster cluster({{"worker", 2}, {"ps", 1}});
  Process& worker = start(cluster.task("worker", 1) + kTrainLong);
  Gate gate = hold_back("ps 0");
  Process& server = start(cluster.task("ps") + kTrainLong);
  Process& chief = start(cluster.task("worker", 0) + kTrainLong);
  await_workers(2);
  const Tripwire tripwire(path("out/checkpoints"), pid_of("worker 1"), SIGKILL);
  gate.open();
  for (Process* task : {&chief, &worker, &server}) EXPECT_EQ(task->exit_status(), 0);
  expect_recovery(chief);
}

TEST_F(KilledWorker, ThatIsTheOnlyOne) {
  run_with_fault(kTrainLong + "--workers 1", 1, "worker 0");
  EXPECT_THAT(losses(), ElementsAre("worker 0 was killed by signal 9"));
  expect_calm_weights();
}

TEST_F(KilledWorker, SixthOfNineWithThreeServers) {
  const std::string slices = "--set train.slices=9 ";
  const TfCluster cluster({{"master", 1}, {"worker", 9}, {"ps", 3}});
  const std::string train = kTrainForever + slices;
  std::vector<Process*> tasks{&start(cluster.task("master") + train + "--role master")};
  for (int i = 0; i < 9; ++i) tasks.push_back(&start(cluster.task("worker", i) + train));
  for (int i = 0; i < 3; ++i) tasks.push_back(&start(cluster.task("ps", i) + train));
  await_training(9);
  EXPECT_EQ(status().replicas.size(), 13);
  disturb("worker 6", SIGKILL);
  await_training(9);
  stop(tasks);
  EXPECT_THAT(losses(), Contains("worker 6 was killed by signal 9"));
  expect_calm_weights_on_resuming(slices);
}

struct Fault {
  std::string name;
  std::string victim;
  int signal = SIGKILL;
  std::string cause;
  int copies = 1;
};

void PrintTo(const Fault& fault, std::ostream* out) { *out << fault.name; }

class ReplicaLoss : public JobTest, public testing::WithParamInterface<Fault> {};

TEST_P(ReplicaLoss, LeavesNoTrace) {
  const Fault& fault = GetParam();
  Process& job = start(fmt::format(
      "{} --workers 2 --ps 2 --set cluster.ps_copies={} --set cluster.timeout_seconds={}",
      kTrainForever, fault.copies, fault.signal == SIGSTOP ? 2 : 10));
  await_training(2);
  await("every copy", [&] { return std::cmp_equal(status().copies, fault.copies); });
  const Step saved = save(job);
  const pid_t victim = pid_of(fault.victim);
  disturb(fault.victim, fault.signal);
  await("its replacement", [&] {
    const ReplicaStatus now = replica(fault.victim);
    return now.pid != victim && now.state == ReplicaState::running &&
           std::cmp_equal(status().copies, fault.copies);
  });
  await_training(2);
  EXPECT_FALSE(is_alive(victim));
  stop({&job});

  EXPECT_THAT(losses(), Contains(fault.victim + " " + fault.cause));
  const Recovery recovery = recovery_of(fault.victim);
  if (fault.victim != "ps 1" || fault.copies == 2) {
    EXPECT_EQ(recovery.steps_replayed, 0);
  } else if (fault.signal == SIGTERM) {
    EXPECT_LT(recovery.steps_replayed, recovery.step - saved) << "it saves before it goes";
  } else {
    EXPECT_EQ(recovery.steps_replayed, recovery.step - saved);
  }
  expect_calm_weights_on_resuming();
}

const std::string kKilled = "was killed by signal 9";
const std::string kFrozen = "was frozen for 2.0 s";
const std::string kTerminated = "was cancelled (SIGTERM)";

INSTANTIATE_TEST_SUITE_P(
    Each, ReplicaLoss,
    testing::Values(Fault{"FrozenWorker", "worker 1", SIGSTOP, kFrozen},
                    Fault{"CancelledWorker", "worker 1", SIGTERM, kTerminated},
                    Fault{"KilledServer", "ps 1", SIGKILL, kKilled},
                    Fault{"FrozenServer", "ps 1", SIGSTOP, kFrozen},
                    Fault{"CancelledServer", "ps 1", SIGTERM, kTerminated},
                    Fault{"KilledServerWithACopy", "ps 0", SIGKILL, kKilled, 2},
                    Fault{"FrozenServerWithACopy", "ps 1", SIGSTOP, kFrozen, 2},
                    Fault{"CancelledServerWithACopy", "ps 1", SIGTERM, kTerminated, 2},
                    Fault{"KilledMaster", "master", SIGKILL, kKilled},
                    Fault{"FrozenMaster", "master", SIGSTOP, kFrozen},
                    Fault{"CancelledMaster", "master", SIGTERM, kTerminated}));

class Losses : public JobTest {};

pid_t thread_named(const std::string& name, pid_t process) {
  for (const auto& task :
       std::filesystem::directory_iterator(fmt::format("/proc/{}/task", process))) {
    if (read_file(task.path() / "comm") == name + "\n") return std::stoi(task.path().filename());
  }
  throw Error("there is no thread called " + name);
}

TEST_F(Losses, ASlowWorkersSlicesGoToAnotherAndItsThawDoesNoHarm) {
  Process& job = start(kTrainForever + "--workers 2 --set cluster.timeout_seconds=60");
  await_training(2);
  const pid_t worker = pid_of("worker 1");
  disturb("worker 1", SIGSTOP);
  EXPECT_EQ(replica("worker 0").slices, 5);
  ::kill(worker, SIGCONT);
  job.await_text("worker 1 on 127.0.0.1 is back");
  await_training(2);
  EXPECT_EQ(replica("worker 1").pid, worker);
  stop({&job});
  EXPECT_THAT(losses(), Contains(StartsWith("worker 1 ")));
  expect_calm_weights_on_resuming();
}

TEST_F(Losses, AWorkerWhoseHeartbeatLivesWhileItsWorkIsStuckIsRestarted) {
  const std::string slices = "--set train.slices=1 ";
  Process& job = start(kTrainForever + slices + "--set cluster.stuck_seconds=2");
  await_training(1);
  const pid_t thread = thread_named("compute", pid_of("worker 0"));
  // Unlike a signal, a debugger can stop one thread alone.
  if (::ptrace(PTRACE_SEIZE, thread, nullptr, nullptr) != 0) GTEST_SKIP() << with_errno("ptrace");
  ::ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
  await("the thread to read its data", [&] {
    ::waitpid(thread, nullptr, __WALL);
    if (proc_file(thread, "syscall").starts_with(fmt::format("{} ", SYS_pread64))) return true;
    ::ptrace(PTRACE_SYSCALL, thread, nullptr, nullptr);
    return false;
  });
  await("the worker to be killed", [&] {
    int status = 0;
    return ::waitpid(thread, &status, __WALL | WNOHANG) == thread && WIFSIGNALED(status);
  });
  await_recovery("worker 0");
  await_progress();
  stop({&job});
  EXPECT_THAT(losses(), Contains(StartsWith("worker 0 was stuck on one piece of work")));
  expect_calm_weights_on_resuming(slices);
}

TEST_F(Losses, BothCopiesInTurnWithNoReplay) {
  Process& job = start(kTrainForever + "--workers 2 --ps 2 --set cluster.ps_copies=2");
  await_training(2);
  for (const std::string_view server : {"ps 0", "ps 1", "ps 0"}) {
    await("two copies", [&] { return status().copies == 2; });
    disturb(server, SIGKILL);
  }
  stop({&job});
  for (const Recovery& recovery : result().recoveries) EXPECT_EQ(recovery.steps_replayed, 0);
  EXPECT_THAT(losses(), Contains(StartsWith("ps ")).Times(3));
  expect_calm_weights_on_resuming();
}

TEST_F(Losses, TheMasterTogetherWithAServerAndAWorker) {
  Process& job = start(kTrainForever + "--workers 2 --ps 2");
  await_training(2);
  save(job);
  const std::array victims{pid_of("master"), pid_of("ps 0"), pid_of("worker 1")};
  for (const pid_t pid : victims) freeze(pid);
  for (const pid_t pid : victims) ::kill(pid, SIGKILL);
  await_recovery("ps 0");
  await_training(2);
  stop({&job});
  EXPECT_THAT(losses(),
              IsSupersetOf({"master was killed by signal 9", "ps 0 was killed by signal 9",
                            "worker 1 was killed by signal 9"}));
  expect_calm_weights_on_resuming();
}

TEST_F(Losses, UnderMpirunAServerAndThenTheMaster) {
  Process& job = start("mpirun -np 2 " + kTrainForever + "--ps 2");
  await_training(2);
  disturb("ps 1", SIGKILL);
  disturb("master", SIGKILL);
  stop({&job});
  EXPECT_THAT(losses(),
              IsSupersetOf({"ps 1 was killed by signal 9", "master was killed by signal 9"}));
  expect_calm_weights_on_resuming();
}

}  // namespace
}  // namespace holdfast::replica_loss_test
