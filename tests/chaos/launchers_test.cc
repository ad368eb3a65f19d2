// Calm runs: whatever the cluster and the launcher, the same bytes.

#include <fmt/core.h>

#include "tests/support/job_test.h"

namespace holdfast::launchers_test {
namespace {

class Local : public JobTest {};

TEST_F(Local, AnyNumberOfWorkersAndServersGivesTheSameBytes) {
  for (const std::size_t workers : {1, 2, 3, 5}) {
    for (const int servers : {1, 2, 3}) {
      SCOPED_TRACE(fmt::format("{} workers, {} servers", workers, servers));
      std::filesystem::remove_all(path("out"));
      Gate gate = hold_back("ps 0");
      Process& job = start(fmt::format("{} --workers {} --ps {}", kTrain, workers, servers));
      await_workers(workers);
      gate.open();
      ASSERT_EQ(job.exit_status(), 0);
      EXPECT_TRUE(std::filesystem::exists(
          path(fmt::format("out/checkpoints/step-200/shard-{}-view-1.bin", servers - 1))));
      expect_calm_weights();
    }
  }
}

TEST_F(Local, TheComparisonNoticesAnotherSeedOrOneMoreStep) {
  run(kTrain);
  run("holdfast train job.toml --model-dir seed --set seed=4");
  run("holdfast train job.toml --model-dir longer --set train.max_steps=201");
  const std::string weights = read_file(path("out/export/model.safetensors"));
  EXPECT_FALSE(weights == read_file(path("seed/export/model.safetensors")));
  EXPECT_FALSE(weights == read_file(path("longer/export/model.safetensors")));
}

TEST_F(Local, TcpAndASecondCopyChangeNothing) {
  for (const std::string settings : {"--set cluster.transport=tcp", "--set cluster.ps_copies=2",
                                     "--set cluster.transport=tcp --set cluster.ps_copies=2"}) {
    std::filesystem::remove_all(path("out"));
    run(kTrain + "--workers 3 --ps 2 " + settings);
    expect_calm_weights();
  }
}

TEST_F(Local, MoreServersThanBlocksAndMoreWorkersThanSlices) {
  const Process& job = run(kTrain + "--workers 6 --ps 5");
  EXPECT_THAT(job.output(), HasSubstr("1 spare worker; a larger train.slices"));
  expect_calm_weights();
  EXPECT_THAT(processes(), IsEmpty());
}

class Mpirun : public JobTest {
 protected:
  /// The processors that the job's first worker may use.
  std::string cores_under(const std::string& launcher) {
    Process& job = start(launcher + kTrainForever);
    std::string cores = cores_of(pid_of("worker 0"));
    stop({&job});
    return cores;
  }

  static std::string cores_of(pid_t pid) {
    const std::string status = proc_file(pid, "status");
    const std::size_t begin = status.find("Cpus_allowed_list:");
    return status.substr(begin, status.find('\n', begin) - begin);
  }
};

TEST_F(Mpirun, AnyNumberOfRanksGivesTheSameBytes) {
  for (const std::size_t ranks : {1, 2, 3}) {
    std::filesystem::remove_all(path("out"));
    Gate gate = hold_back("ps 0");
    Process& job = start(fmt::format("mpirun -np {} {} --ps 2", ranks, kTrain));
    await_workers(ranks);
    gate.open();
    ASSERT_EQ(job.exit_status(), 0);
    EXPECT_EQ(job.errors(), "");
    expect_calm_weights();
  }
}

TEST_F(Mpirun, EachRankMayHaveOneRole) {
  Gate gate = hold_back("ps 0");
  Process& job = start(fmt::format(
      "mpirun -np 2 {0} --role worker : -np 1 {0} --role master : -np 2 {0} --role ps : "
      "-np 1 {0} --role evaluator",
      kTrain));
  await_workers(2);
  await_state("evaluator 0", "running");
  EXPECT_NE(parent_of(pid_of("master")), parent_of(pid_of("ps 0")));
  EXPECT_NE(parent_of(pid_of("master")), parent_of(pid_of("worker 0")));
  gate.open();
  ASSERT_EQ(job.exit_status(), 0);
  EXPECT_THAT(job.output(), HasSubstr("2 workers, 2 servers"));
  expect_calm_weights();
}

TEST_F(Mpirun, AFinishedJobRunAgainSaysSoOnce) {
  run(kTrain);
  EXPECT_THAT(run("mpirun -np 2 " + kTrain).output(),
              testing::MatchesRegex("holdfast [^\n]*\n(eval_[^\n]*\n){2}nothing to do[^\n]*\n"));
}

TEST_F(Mpirun, StopSavesAndGives143) {
  Process& job = start("mpirun -np 2 " + kTrainForever);
  await_training(2);
  stop({&job});
  expect_calm_weights_on_resuming();
}

TEST_F(Mpirun, TheDefaultBindingIsWidenedAndARequestedOneIsKept) {
  const std::string own = cores_of(::getpid());
  Process& bound = run("mpirun -np 1 grep Cpus_allowed_list: /proc/self/status");
  if (bound.output() == own + "\n") GTEST_SKIP() << "mpirun binds to nothing narrower here";

  EXPECT_EQ(cores_under("mpirun -np 1 "), own);
  EXPECT_EQ(cores_under("mpirun -np 1 --bind-to core ") + "\n", bound.output());
}

}  // namespace
}  // namespace holdfast::launchers_test
