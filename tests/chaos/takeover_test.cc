// The master moves to another supervisor.

#include <fmt/core.h>

#include "core/storage/lease.h"
#include "core/storage/local_store.h"
#include "tests/support/job_test.h"
#include "tests/support/tf_cluster.h"

namespace holdfast::takeover_test {
namespace {

class Takeover : public JobTest {
 protected:
  /// A chief with worker 1, worker 0 and a server, each with a supervisor of its own.
  void start_cluster(const std::string& settings = "") {
    train_ = kTrainForever + settings;
    chief_ = &start_chief();
    worker_ = &start(cluster_.task("worker") + train_);
    server_ = &start(cluster_.task("ps") + train_);
    await_training(2);
  }

  Process& start_chief() { return start(cluster_.task("chief") + train_); }
  Lease lease() const { return read_lease(LocalStore(path("out"))).value(); }

  void lose_chief() {
    chief_->signal(SIGKILL);
    await_recovery("master");
    await_training(1);
  }

  Process& leader() const {
    return parent_of(replica("master").pid) == worker_->pid() ? *worker_ : *server_;
  }

  void expect_no_replay() {
    for (const Recovery& recovery : result().recoveries) EXPECT_EQ(recovery.steps_replayed, 0);
    EXPECT_THAT(read_file(path("out/logs/ps-0.log")),
                Not(ContainsRegex("holds shard.*holds shard")));
  }

  const TfCluster cluster_{{{"chief", 1}, {"worker", 1}, {"ps", 1}}};
  std::string train_;
  Process* chief_ = nullptr;
  Process* worker_ = nullptr;
  Process* server_ = nullptr;
};

TEST_F(Takeover, KeepsTheReplicasAndBringsTheEvaluatorAndThePage) {
  start_cluster("--set eval.every_steps=500");
  const std::array survivors{pid_of("worker 0"), pid_of("ps 0")};
  lose_chief();
  const std::size_t evaluations = count_events("evaluation");
  await("an evaluation", [&] { return count_events("evaluation") > evaluations; });
  EXPECT_THAT(survivors, ElementsAre(pid_of("worker 0"), pid_of("ps 0")));
  EXPECT_EQ(parent_of(pid_of("evaluator 1")), parent_of(pid_of("master")));
  leader().await_text("watch it at " + status().url);
  stop({worker_, server_});
  EXPECT_THAT(losses(), Contains("master was lost together with its supervisor"));
  expect_no_replay();
  expect_calm_weights_on_resuming("--set eval.every_steps=500");
}

TEST_F(Takeover, IsJoinedByAChiefThatReturnsWhoseSignalStopsTheJob) {
  start_cluster();
  lose_chief();
  Process& chief = start_chief();
  chief.await_text("rejoining the job");
  await_training(2);
  chief.signal(SIGTERM);
  for (Process* task : {&chief, worker_, server_}) EXPECT_EQ(task->exit_status(), kStopped);
  EXPECT_EQ(count_events("started"), 1);
  expect_no_replay();
  expect_calm_weights_on_resuming();
}

TEST_F(Takeover, ComesBeforeAChiefThatIsRestartedAtOnce) {
  start_cluster();
  const pid_t master = pid_of("master");
  chief_->signal(SIGKILL);
  chief_->exit_status();
  Process& chief = start_chief();
  await("another master",
        [&] { return replica("master").pid != master && replica("master").pid != 0; });
  await_training(2);
  stop({&chief, worker_, server_});
  expect_no_replay();
  expect_calm_weights_on_resuming();
}

TEST_F(Takeover, KeepsAnotherJobOutOfTheGap) {
  start_cluster();
  await("the lease to count the hosts", [&] { return lease().supervisors > 1; });
  chief_->signal(SIGKILL);
  chief_->exit_status();
  EXPECT_THAT(refusal_of(kTrain + "--set seed=4"), HasSubstr("in use by a running job"));
  stop({worker_, server_});
}

TEST_F(Takeover, EndsWithAResultIfAllWhoAreLeftAreCancelled) {
  start_cluster();
  lose_chief();
  for (const Process* task : {worker_, server_}) task->signal(SIGTERM);
  for (Process* task : {worker_, server_}) EXPECT_EQ(task->exit_status(), kStopped);
  EXPECT_EQ(result().status(), "stopped");
}

TEST_F(Takeover, DeposesAFrozenHostWhichFollowsWhenItThaws) {
  start_cluster();
  const std::array host{chief_->pid(), pid_of("master"), pid_of("worker 1")};
  for (const pid_t pid : host) freeze(pid);
  await_recovery("master");
  for (const pid_t pid : host) ::kill(pid, SIGCONT);
  chief_->await_text("the master has moved to");
  await("the old master to be gone", [&] { return !is_alive(host[1]); });
  await_training(2);
  stop({chief_, worker_, server_});
  expect_no_replay();
  expect_calm_weights_on_resuming();
}

TEST_F(Takeover, FollowsASupervisorThatAloneIsFrozen) {
  start_cluster("--set cluster.timeout_seconds=2");
  freeze(chief_->pid());
  await_recovery("master");
  chief_->signal(SIGCONT);
  chief_->await_text("the master has moved to");
  await_training(2);
  stop({chief_, worker_, server_});
  expect_no_replay();
}

TEST_F(Takeover, IsHandedOnByALeaderThatIsCancelled) {
  start_cluster();
  lose_chief();
  // Whichever leads, another of its role must be left.
  Process& second_worker = start("holdfast train --model-dir out --role worker");
  Process& second_server = start("holdfast train --model-dir out --role ps");
  await_state("ps 1", "running");
  await_training(2);
  Process& first = leader();
  Process& other = &first == worker_ ? *server_ : *worker_;
  first.signal(SIGTERM);
  EXPECT_EQ(first.exit_status(), kStopped);
  EXPECT_THAT(first.output(), HasSubstr("left the job, which goes on"));
  await("a third term", [&] { return lease().term > Term{2}; });
  await_progress();
  stop({&other, &second_worker, &second_server});
  expect_calm_weights_on_resuming();
}

class FailureAfterTakeover : public Takeover {
 protected:
  /// Kills the server until restarts are given up.
  void fail() {
    await("the job to fail", [&] {
      for (const auto& [pid, arguments] : processes()) {
        if (arguments == "holdfast replica ps 0 ") ::kill(pid, SIGKILL);
      }
      return std::filesystem::exists(path("out/result.json"));
    });
  }
};

TEST_F(FailureAfterTakeover, IsTheStatusOfAChiefThatHasRejoinedAndOfNobodyElse) {
  start_cluster("--set cluster.max_restarts=2");
  lose_chief();
  Process& chief = start_chief();
  await_training(2);
  fail();
  EXPECT_EQ(chief.exit_status(), kFailed);
  for (Process* task : {worker_, server_}) EXPECT_EQ(task->exit_status(), kFinished);
}

TEST_F(FailureAfterTakeover, IsTheLeadersStatusAndOnceThatOfAChiefThatComesLate) {
  start_cluster("--set cluster.max_restarts=2");
  lose_chief();
  Process& answering = leader();
  fail();
  EXPECT_EQ(answering.exit_status(), kFailed);
  EXPECT_EQ((&answering == worker_ ? server_ : worker_)->exit_status(), kFinished);
  Process& late = start_chief();
  EXPECT_EQ(late.exit_status(), kFailed);
  EXPECT_THAT(late.errors(), HasSubstr("restarts did not help"));
  start_chief();
  await("the next run", [&] { return count_events("started") == 2; });
}

TEST_F(Takeover, TellsHowManyStepsWereLostWithTheChiefsServer) {
  const TfCluster pair({{"chief", 1}, {"worker", 1}});
  const std::string train = kTrainForever + "--set train.strategy=parameter_server";
  Process& chief = start(pair.task("chief") + train);
  Process& worker = start(pair.task("worker") + train);
  await_training(2);
  const Step seen = status().step;
  chief.signal(SIGKILL);
  worker.await_text("taking over");
  Process& again = start(pair.task("chief") + train);
  await_recovery("ps 0");
  await_progress();
  stop({&again, &worker});
  EXPECT_GE(recovery_of("ps 0").steps_replayed, seen);
}

TEST_F(Takeover, DoesNotFollowAChiefThatWasToldToEndAtOnce) {
  start_cluster("--set cluster.wait_seconds=4");
  freeze(pid_of("master"));
  chief_->signal(SIGINT);
  await("the first signal", [&] {
    return read_file(path("out/logs/supervisor-master-0.log")).find("got signal") !=
           std::string::npos;
  });
  chief_->signal(SIGINT);
  EXPECT_EQ(chief_->exit_status(), kInterrupted);
  for (Process* task : {worker_, server_}) {
    EXPECT_EQ(task->exit_status(), kStopped);
    EXPECT_THAT(task->output(), ContainsRegex("cluster.wait_seconds. from the master at 127"));
  }
  EXPECT_EQ(status().state, JobState::dead);
}

}  // namespace
}  // namespace holdfast::takeover_test
