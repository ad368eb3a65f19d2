// train.strategy = "allreduce". The calm runs that these are compared with use a parameter server,
// and so do the runs that resume them.

#include <fmt/core.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/support/job_test.h"
#include "tests/support/tf_cluster.h"

namespace holdfast::allreduce_test {
namespace {

const std::string kForever = kTrainForever + "--ps 0 ";
/// On one host, shared memory would be taken instead.
const std::string kOverMpi = "--set cluster.transport=mpi ";

class AllReduce : public JobTest {
 protected:
  /// Waits until the newest group is of this size and on this transport, and trains.
  void await_group(std::uint32_t workers, std::string_view transport) const {
    await(fmt::format("a group of {} over {}", workers, transport), [&] {
      if (status().copies != workers) return false;
      std::istringstream lines(read_file(path("out/events.jsonl")));
      nlohmann::json newest;
      for (std::string line; std::getline(lines, line) && !lines.eof();) {
        if (auto event = nlohmann::json::parse(line); event["event"] == "group") newest = event;
      }
      return newest["workers"] == workers && newest["transport"] == transport;
    });
    await_progress();
  }

  /// Until the worker's next life has the state too.
  void replace(const std::string& worker, int signal, std::uint32_t workers,
               std::string_view transport) const {
    const pid_t victim = pid_of(worker);
    disturb(worker, signal);
    await("its replacement", [&] {
      const ReplicaStatus now = replica(worker);
      return now.pid != victim && now.state == ReplicaState::running;
    });
    await_group(workers, transport);
  }

  void expect_no_replay() const {
    for (const Recovery& recovery : result().recoveries) EXPECT_EQ(recovery.steps_replayed, 0);
  }
};

TEST_F(AllReduce, ExportsAndEvaluatesWhatServersWould) {
  const Process& job = run(kTrain + "--workers 3 --set train.strategy=allreduce");
  EXPECT_THAT(job.output(), HasSubstr("; all-reduce among 3 workers\n"));
  EXPECT_EQ(job.errors(), "");
  EXPECT_EQ(count_events("joined", "ps 0"), 0);
  EXPECT_THAT(result().eval, Contains(testing::Pair("accuracy", testing::Gt(0.9))));
  expect_calm_weights();
}

TEST_F(AllReduce, GoesOnFromTheServersCheckpointWithASpare) {
  run(kTrain + "--ps 3 --set train.max_steps=50");
  Process& job = start(kForever + "--workers 6 --set cluster.transport=tcp");
  await_group(6, "own");
  EXPECT_EQ(replica("worker 5").state, ReplicaState::spare);
  stop({&job});
  EXPECT_THAT(job.output(), HasSubstr("from the checkpoint of step 50\n"));
  expect_calm_weights_on_resuming();
}

TEST_F(AllReduce, StopsEarlyWhereServersWould) {
  const std::string rule =
      "--set train.max_steps=5000 --set eval.every_steps=20 --set eval.patience=1 "
      "--set eval.min_delta=0.1 ";
  run(kTrain + rule + "--workers 2 --ps 0");
  EXPECT_EQ(result().ended_by, EndedBy::early_stopping);
  run("holdfast train job.toml --model-dir served " + rule);
  expect_same_weights("out", "served");
}

TEST_F(AllReduce, EveryWorkerInTurnIsLostWithNoReplay) {
  Process& job = start(kForever + "--workers 3 --set cluster.timeout_seconds=2");
  await_group(3, "own");
  replace("worker 0", SIGKILL, 3, "own");
  disturb("master", SIGKILL);
  replace("worker 1", SIGSTOP, 3, "own");
  replace("worker 2", SIGTERM, 3, "own");
  stop({&job});
  EXPECT_THAT(losses(),
              IsSupersetOf({"worker 0 was killed by signal 9", "worker 1 was frozen for 2.0 s",
                            "worker 2 was cancelled (SIGTERM)"}));
  expect_no_replay();
  expect_calm_weights_on_resuming();
}

TEST_F(AllReduce, AWorkerThatThawsTakesTheOthersState) {
  Process& job = start(kForever + "--workers 2 --set cluster.timeout_seconds=60");
  await_group(2, "own");
  const pid_t sleeper = pid_of("worker 0");
  disturb("worker 0", SIGSTOP);
  await_group(1, "own");
  ::kill(sleeper, SIGCONT);
  await_group(2, "own");
  disturb("worker 1", SIGKILL);
  stop({&job});
  expect_no_replay();
  expect_calm_weights_on_resuming();
}

TEST_F(AllReduce, AllWorkersAtOnceCostTheStepsSinceTheCheckpoint) {
  Process& job = start(kForever + "--workers 2");
  await_group(2, "own");
  const Step saved = save(job);
  await_progress();
  const std::array victims{pid_of("worker 0"), pid_of("worker 1")};
  for (const pid_t pid : victims) freeze(pid);
  for (const pid_t pid : victims) ::kill(pid, SIGKILL);
  await_recovery("worker 0");
  await_progress();
  stop({&job});
  EXPECT_THAT(job.output(), HasSubstr(fmt::format("went back to step {} and replays", saved)));
  expect_calm_weights_on_resuming();
}

TEST_F(AllReduce, IsWhatATfConfigWithoutServersGetsAndOutlivesItsChief) {
  const TfCluster cluster({{"chief", 1}, {"worker", 1}});
  Process& worker = start(cluster.task("worker") + kTrainForever);
  Process& chief = start(cluster.task("chief") + kTrainForever);
  await_group(2, "own");
  chief.signal(SIGKILL);
  chief.exit_status();
  Process& again = start(cluster.task("chief") + kTrainForever);
  await_recovery("worker 1");
  await_group(2, "own");
  stop({&again, &worker});
  EXPECT_THAT(again.output(), Not(HasSubstr("went back")));
  expect_calm_weights_on_resuming();
}

TEST_F(AllReduce, UnderMpirunUsesMpiAlsoAfterALoss) {
  Process& job = start("mpirun -np 3 " + kForever + kOverMpi + "--set cluster.timeout_seconds=2");
  await_group(3, "mpi");
  replace("worker 1", SIGKILL, 3, "mpi");
  replace("worker 0", SIGSTOP, 3, "mpi");
  stop({&job});
  EXPECT_THAT(job.errors(), Not(HasSubstr("warning")));
  expect_no_replay();
  expect_calm_weights_on_resuming();
}

TEST_F(AllReduce, UnderMpirunFinishesWithStatus0ThoughAWorkerIsKilled) {
  Gate gate = hold_back("master");
  Process& job = start("mpirun -np 2 " + kTrainLong + kOverMpi + "--ps 0");
  const Tripwire tripwire(path("out/checkpoints"), pid_of("worker 1"), SIGKILL);
  gate.open();
  EXPECT_EQ(job.exit_status(), 0);
  EXPECT_THAT(losses(), Contains("worker 1 was killed by signal 9"));
  expect_calm_weights();
}

TEST_F(AllReduce, UnderMpirunDoesWithoutMpiWhileItMust) {
  Process& job = start("mpirun -np 2 " + kForever + kOverMpi);
  await_group(2, "mpi");

  const pid_t rank = parent_of(pid_of("worker 1"));
  freeze(rank);
  await_group(2, "own");
  ::kill(rank, SIGCONT);
  await_group(2, "mpi");

  Process& joiner = start("holdfast train --model-dir out --role worker");
  await_group(3, "own");
  joiner.signal(SIGTERM);
  EXPECT_EQ(joiner.exit_status(), kStopped);
  await_group(2, "mpi");

  ::kill(rank, SIGTERM);
  await("the rank to leave", [&] { return !is_alive(rank); });
  await_group(1, "own");
  stop({&job});
  expect_calm_weights_on_resuming();
}

// The chief finds blocks for that rank waiting when it thaws, and must not write them to a closed
// socket.
TEST_F(AllReduce, UnderMpirunEndsThoughARankLeftWhileItsPeerStoodStill) {
  Process& job = start("mpirun -np 2 " + kForever + kOverMpi);
  await_group(2, "mpi");
  const pid_t chief = parent_of(pid_of("worker 0"));
  const pid_t rank = parent_of(pid_of("worker 1"));
  freeze(chief);
  ::kill(rank, SIGTERM);
  await_recovery("worker 1");
  ::kill(chief, SIGCONT);
  await("the rank to leave", [&] { return !is_alive(rank); });
  stop({&job});
  EXPECT_THAT(job.errors(), Not(HasSubstr("btl_tcp")));
}

TEST_F(AllReduce, SendsALargeModelInCompressedBuckets) {
  const std::string large = "--set model.layers.hidden.units=33000 --set cluster.compression=bf16 ";
  Process& job = start("mpirun -np 2 " + kForever + kOverMpi + large);
  await_group(2, "mpi");
  stop({&job});
  expect_calm_weights_on_resuming(large);
}

TEST_F(AllReduce, LeavesAHostOverMpiOnlyIfItNeedNotEncrypt) {
  const auto on_two_hosts = [](const std::string& train) {
    return fmt::format("mpirun -np 2 {0} : -np 1 env HOLDFAST_HOST=127.0.0.2 {0}", train);
  };
  Process& secret = start(on_two_hosts(kForever));
  await_group(3, "own");
  stop({&secret});
  EXPECT_THAT(run(on_two_hosts(kForever + kOverMpi), kBadInput).errors(),
              HasSubstr("on several hosts needs cluster.encrypt = false"));
  Process& open = start(on_two_hosts(kForever + "--set cluster.encrypt=false"));
  await_group(3, "mpi");
  stop({&open});
  expect_calm_weights_on_resuming();
}

TEST_F(AllReduce, UnderMpirunSharesMemoryWithinAHost) {
  Process& job = start("mpirun -np 2 " + kForever + "--set cluster.encrypt=false");
  await_group(2, "own");
  stop({&job});
  EXPECT_THAT(read_file(path("out/events.jsonl")), Not(HasSubstr(R"("transport":"mpi")")));
}

TEST_F(AllReduce, PassesChaosOverMpi) {
  const Process& chaos =
      run("holdfast chaos job.toml --model-dir trial --mpirun --workers 2 --ps 0 --faults kill "
          "--count 3 --set train.max_steps=3000 " +
          kOverMpi);
  EXPECT_THAT(chaos.output(), HasSubstr("the weights are the same bytes"));
}

TEST_F(AllReduce, PassesChaos) {
  const Process& chaos =
      run("holdfast chaos job.toml --model-dir trial --workers 3 --ps 0 --faults kill,term "
          "--count 4 --set train.max_steps=4000");
  EXPECT_THAT(chaos.output(), HasSubstr("the weights are the same bytes"));
}

TEST_F(AllReduce, RefusesWhatItCannotDo) {
  const std::string async = "--set train.mode=async ";
  EXPECT_THAT(refusal_of(kTrain + async + "--set train.strategy=allreduce"),
              AllOf(HasSubstr("train.strategy"), HasSubstr("train.mode")));
  EXPECT_THAT(refusal_of(kTrain + async + "--ps 0"), HasSubstr("train.mode"));
  EXPECT_THAT(refusal_of(kTrain + "--ps 0 --set train.strategy=parameter_server"),
              HasSubstr("train.strategy"));
  EXPECT_THAT(refusal_of(kTrain + kOverMpi + "--ps 0"), HasSubstr("for all-reduce under mpirun"));
  EXPECT_THAT(refusal_of("holdfast chaos job.toml --model-dir trial --ps 0 --roles ps"),
              HasSubstr("has no server"));
}

}  // namespace
}  // namespace holdfast::allreduce_test
