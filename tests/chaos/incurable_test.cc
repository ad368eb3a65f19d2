// Failures that a restart does not cure.

#include <fmt/core.h>

#include <cmath>
#include <cstring>

#include "tests/support/job_test.h"
#include "tests/support/tf_cluster.h"

namespace holdfast::incurable_test {
namespace {

class Incurable : public JobTest {
 protected:
  /// Kills each life of a replica that is held back, before it can do anything.
  void kill_every_life(std::string_view name, int lives) {
    pid_t last = 0;
    for (int life = 0; life < lives; ++life) {
      await("the next life", [&] { return pid_of(name) != last; });
      last = pid_of(name);
      ::kill(last, SIGKILL);
    }
  }

  void expect_failure(Process& job, const std::string& cause) {
    EXPECT_EQ(job.exit_status(), 1);
    EXPECT_THAT(job.errors(), ContainsRegex("holdfast: failed: [^\n]*" + cause + "[^\n]*\n$"));
    EXPECT_EQ(result().status(), "failed");
    EXPECT_THAT(result().error, ContainsRegex(cause));
    EXPECT_FALSE(std::filesystem::exists(path("out/export/model.safetensors")));
  }
};

TEST_F(Incurable, AWorkerThatAloneKeepsCrashingIsRetired) {
  const Gate gate = hold_back("worker 1");
  Process& job = start(kTrainForever + "--workers 2 --set cluster.max_restarts=3");
  kill_every_life("worker 1", 3);
  await_state("worker 1", "retired");
  await_training(1);
  stop({&job});
  EXPECT_THAT(job.errors(), HasSubstr("crashed 3 times in a row; the job goes on without it"));
  EXPECT_THAT(losses(), Contains("worker 1 was killed by signal 9").Times(3));
  expect_calm_weights_on_resuming();
}

TEST_F(Incurable, TheOnlyWorkerKeepsCrashing) {
  const Gate gate = hold_back("worker 0");
  Process& job = start(kTrain + "--workers 1 --set cluster.max_restarts=3");
  kill_every_life("worker 0", 3);
  expect_failure(job, "worker 0 on 127.0.0.1 was killed by signal 9.*restarts did not help");
}

TEST_F(Incurable, TheMasterKeepsCrashing) {
  const Gate gate = hold_back("master");
  Process& job = start(kTrain + "--set cluster.max_restarts=3");
  kill_every_life("master", 3);
  expect_failure(job, "master on 127.0.0.1 was killed by signal 9.*restarts did not help");
}

TEST_F(Incurable, DataThatIsCutShortUnderTheJob) {
  Process& job = start(kTrainForever + "--workers 2");
  await_training(2);
  std::filesystem::resize_file(path("train-images.idx"), 1000);
  expect_failure(job, "train-images.idx");
}

TEST_F(Incurable, ALossThatIsNotFiniteReachesNoCheckpoint) {
  const std::string train =
      kTrain + "--ps 2 --set optimizer.type=sgd --set checkpoint.every_steps=1 ";
  run(train + "--set train.max_steps=20");
  std::filesystem::remove_all(path("out/export"));
  expect_failure(start(train + "--set optimizer.learning_rate=1e30"), "not finite.*learning_rate");

  ASSERT_THAT(checkpoints(), Not(IsEmpty()));
  for (const auto& [name, bytes] : snapshot()) {
    if (!name.ends_with(".bin")) continue;
    std::vector<float> values(bytes.size() / sizeof(float));
    std::memcpy(values.data(), bytes.data(), bytes.size());
    EXPECT_TRUE(std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
        << name;
  }
  run(train + "--from-step 20");
  expect_calm_weights("--set optimizer.type=sgd");
}

TEST_F(Incurable, OnlyTheChiefOfAFailedJobReturns1) {
  const TfCluster cluster({{"chief", 1}, {"worker", 1}, {"ps", 1}});
  const std::string train = kTrain + "--set optimizer.learning_rate=1e30";
  Process& worker = start(cluster.task("worker") + train);
  pid_of("worker 0");
  Process& server = start(cluster.task("ps") + train);
  expect_failure(start(cluster.task("chief") + train), "not finite");
  EXPECT_EQ(worker.exit_status(), 0);
  EXPECT_EQ(server.exit_status(), 0);
}

TEST_F(Incurable, MpirunPassesOnTheFailure) {
  const Process& job = run("mpirun -np 2 " + kTrain + "--set optimizer.learning_rate=1e30", 1);
  EXPECT_THAT(job.errors(), ContainsRegex("holdfast: failed: [^\n]*not finite"));
}

TEST_F(Incurable, AServerThatNeverComesStopsTheJobWithItsName) {
  const TfCluster cluster({{"chief", 1}, {"ps", 1}});
  const Process& job = run(cluster.task("chief") + kTrain + "--set cluster.wait_seconds=1", 143);
  EXPECT_THAT(job.output(), ContainsRegex("stopped: [^\n]*waiting for a parameter server"));
}

}  // namespace
}  // namespace holdfast::incurable_test
