// Supervisors that die, leave and join.

#include <fmt/core.h>

#include "core/storage/lease.h"
#include "core/storage/local_store.h"
#include "tests/support/job_test.h"
#include "tests/support/tf_cluster.h"

namespace holdfast::host_loss_test {
namespace {

class HostLoss : public JobTest {
 protected:
  /// A chief, worker 0 and two servers, each with a supervisor of its own.
  void start_cluster(const std::string& settings = "") {
    train_ = kTrainForever + settings;
    chief_ = &start(cluster_.task("chief") + train_);
    worker_ = &start(cluster_.task("worker") + train_);
    for (const int i : {0, 1}) servers_.at(i) = &start(cluster_.task("ps", i) + train_);
    await_training(2);
  }

  const TfCluster cluster_{{{"chief", 1}, {"worker", 1}, {"ps", 2}}};
  std::string train_;
  Process* chief_ = nullptr;
  Process* worker_ = nullptr;
  std::array<Process*, 2> servers_{};
};

TEST_F(HostLoss, TheOthersShareTheLanesAndParametersOfHostsThatNeverReturn) {
  start_cluster();
  const Step saved = save(*chief_);
  const std::array orphans{pid_of("worker 0"), pid_of("ps 0")};
  worker_->signal(SIGKILL);
  servers_[0]->signal(SIGKILL);
  await_recovery("ps 0");
  await_progress();
  EXPECT_EQ(replica("worker 1").slices, 5);
  for (const pid_t orphan : orphans) EXPECT_FALSE(is_alive(orphan));
  stop({chief_, servers_[1]});
  EXPECT_THAT(losses(), IsSupersetOf({StartsWith("worker 0 "), StartsWith("ps 0 ")}));
  EXPECT_EQ(recovery_of("ps 0").steps_replayed, recovery_of("ps 0").step - saved);
  expect_calm_weights_on_resuming();
}

TEST_F(HostLoss, AServersHostWithACopyElsewhereCostsNoReplayAndMayReturn) {
  start_cluster("--set cluster.ps_copies=2");
  await("two copies", [&] { return status().copies == 2; });
  servers_[0]->signal(SIGKILL);
  await_recovery("ps 0");
  await_progress();
  EXPECT_EQ(status().copies, 1);
  Process& again = start(cluster_.task("ps", 0) + train_);
  await("two copies", [&] { return status().copies == 2; });
  stop({chief_, worker_, &again, servers_[1]});
  EXPECT_EQ(recovery_of("ps 0").steps_replayed, 0);
  expect_calm_weights_on_resuming();
}

TEST_F(HostLoss, AFrozenHostThatWasGivenUpDoesNoHarmWhenItThaws) {
  start_cluster("--set cluster.timeout_seconds=2");
  save(*chief_);
  const std::array host{worker_->pid(), pid_of("worker 0"), servers_[1]->pid(), pid_of("ps 1")};
  for (const pid_t pid : host) freeze(pid);
  await_recovery("ps 1");
  await_progress();
  for (const pid_t pid : host) ::kill(pid, SIGCONT);
  await_state("ps 1", "running");
  await_training(2);
  stop({chief_, worker_, servers_[0], servers_[1]});
  EXPECT_THAT(losses(), Contains(StartsWith("ps 1 was cut off")));
  expect_calm_weights_on_resuming();
}

TEST_F(HostLoss, CancelledTasksLeaveWith143AndTheJobGoesOn) {
  start_cluster();
  for (Process* task : {worker_, servers_[1]}) {
    task->signal(SIGTERM);
    EXPECT_EQ(task->exit_status(), 143);
    EXPECT_THAT(task->output(), HasSubstr("left the job, which goes on"));
  }
  await_recovery("ps 1");
  await_progress();
  stop({chief_, servers_[0]});
  EXPECT_THAT(losses(), IsSupersetOf({"worker 0 left (SIGTERM)", "ps 1 left (SIGTERM)"}));
  expect_calm_weights_on_resuming();
}

TEST_F(HostLoss, APlatformThatCancelsEveryTaskAtOnceLosesNothing) {
  start_cluster();
  const Step seen = status().step;
  const std::array tasks{servers_[0], servers_[1], worker_, chief_};
  for (const Process* task : tasks) task->signal(SIGTERM);
  for (Process* task : tasks) EXPECT_EQ(task->exit_status(), 143) << task->command();
  EXPECT_GE(result().steps, seen);
  expect_calm_weights_on_resuming();
}

class EverythingKilled : public JobTest {
 protected:
  void resume_with(const std::string& launcher, const std::string& cluster) {
    const Step saved = checkpoints().back();
    const Process& job = run(
        fmt::format("{} {} {} --set train.max_steps={}", launcher, kTrain, cluster, saved + 99));
    EXPECT_THAT(job.output(), HasSubstr(fmt::format("from the checkpoint of step {}\n", saved)));
    expect_calm_weights();
  }
};

TEST_F(EverythingKilled, ResumesWithOtherNumbersOfWorkersAndServers) {
  for (const std::size_t count : {3, 1}) {
    start(fmt::format("{} --workers {} --ps {} --set checkpoint.every_steps=7", kTrainForever,
                      count, count));
    await_training(count);
    const Step before = status().checkpoint;
    await("a checkpoint", [&] { return status().checkpoint > before; });
    kill_everything();
    EXPECT_EQ(status().state, JobState::dead);
  }
  resume_with("", "--workers 2 --ps 2");
}

TEST_F(EverythingKilled, ByPlainMpirunWhenARankDies) {
  Process& job = start("mpirun -np 2 " + kTrainForever + "--set checkpoint.every_steps=100");
  await_training(2);
  await("a checkpoint", [&] { return status().checkpoint > 0; });
  ::kill(parent_of(pid_of("master")), SIGKILL);
  EXPECT_NE(job.exit_status(), 0);
  await("the ranks to be gone", [&] { return processes().empty(); });
  resume_with("mpirun -np 3", "--ps 2");
}

TEST_F(EverythingKilled, WithMpirunItself) {
  Process& job = start("mpirun -np 2 " + kTrainForever);
  await_training(2);
  job.signal(SIGKILL);
  await("the ranks to follow it", [&] { return processes().empty(); });
  expect_calm_weights_on_resuming();
}

TEST_F(EverythingKilled, ByASignalledMpirunWhichLeavesLittleTimeToSave) {
  Process& job = start("mpirun -np 2 " + kTrainForever + "--set checkpoint.every_steps=100");
  await("a checkpoint", [&] { return status().checkpoint > 0; });
  job.signal(SIGTERM);
  EXPECT_NE(job.exit_status(), 0);
  await("the ranks to be gone", [&] { return processes().empty(); });
  resume_with("mpirun -np 1", "");
}

TEST_F(EverythingKilled, BeforeTheFirstCheckpoint) {
  Process& job = start(kTrainForever + "--workers 2");
  await_training(2);
  job.signal(SIGKILL);
  await("the replicas to follow their supervisor", [&] { return processes().empty(); });
  run(kTrain);
  expect_calm_weights();
}

class Joining : public JobTest {
 protected:
  const std::string join_ = "holdfast train --model-dir out --role ";
};

TEST_F(Joining, WorkersComeAndGo) {
  Process& job = start(kTrainForever + "--workers 1");
  await_training(1);
  Process& first = start(join_ + "worker");
  first.await_text("joining as worker 1");
  Process& second = start(kTrain + "--role worker");
  second.await_text("joining as worker 2");
  await_training(3);

  first.signal(SIGINT);
  EXPECT_EQ(first.exit_status(), 130);
  await_training(2);
  Process& third = start(join_ + "worker");
  await_training(3);
  stop({&job, &second, &third});
  EXPECT_THAT(losses(), Contains("worker 1 left (Ctrl-C)"));
  expect_calm_weights_on_resuming();
}

TEST_F(Joining, ALateServerGetsItsShare) {
  Process& job = start(kTrainForever + "--workers 1");
  await_training(1);
  Process& server = start(join_ + "ps");
  job.await_text("dealing the parameters to 2 servers");
  await_state("ps 1", "running");
  await_progress();
  stop({&job, &server});
  expect_calm_weights_on_resuming();
}

TEST_F(Joining, AJobMayBePutTogetherRoleByRoleWithTheMasterLast) {
  Process& worker = start(kTrain + "--role worker");
  Process& server = start(kTrain + "--role ps");
  for (const Process* early : {&worker, &server}) early->await_text("waiting for a master");
  run(kTrain + "--role master");
  EXPECT_EQ(worker.exit_status(), 0);
  EXPECT_EQ(server.exit_status(), 0);
  EXPECT_THAT(run(join_ + "worker").output(), HasSubstr("finished: 200 steps"));
  expect_calm_weights();
}

TEST_F(Joining, AWorkerKeepsAKilledJobUntilItsCommandIsRunAgain) {
  Process& job = start(kTrainForever + "--workers 1");
  await_training(1);
  Process& worker = start(join_ + "worker");
  await_training(2);
  save(job);
  await("the lease to count the worker",
        [&] { return read_lease(LocalStore(path("out"))).value().supervisors > 1; });
  job.signal(SIGKILL);
  job.exit_status();
  Process& resumed = start(kTrainForever + "--workers 1");
  resumed.await_text("rejoining the job");
  await_training(2);
  stop({&resumed, &worker});
  expect_calm_weights_on_resuming();
}

TEST_F(Joining, MpirunMayBringSeveralWorkers) {
  Process& job = start(kTrainForever + "--workers 1");
  await_training(1);
  Process& ranks = start("mpirun -np 2 " + join_ + "worker");
  await_training(3);
  stop({&job});
  EXPECT_EQ(ranks.exit_status(), 0) << "only the chief answers for the job";
  expect_calm_weights_on_resuming();
}

TEST_F(Joining, AnotherJobOrAnEmptyDirectoryIsRefused) {
  EXPECT_THAT(refusal_of(join_ + "worker"), HasSubstr("holds no job to join"));
  Process& job = start(kTrainForever + "--workers 1");
  await_training(1);
  EXPECT_THAT(refusal_of(kTrain + "--role worker --set seed=4"),
              AllOf(HasSubstr("runs another job"), HasSubstr("seed")));
  stop({&job});
}

}  // namespace
}  // namespace holdfast::host_loss_test
