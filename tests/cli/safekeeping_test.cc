// What is in a model directory is not lost to a careless command, or to a terminal.

#include "tests/support/job_test.h"
#include "tests/support/tf_cluster.h"

namespace holdfast {
namespace {

class Safekeeping : public JobTest {
 protected:
  void flip_shard_of(Step step) const {
    const auto folder = path("out/checkpoints/step-" + std::to_string(step));
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      if (entry.path().extension() != ".bin") continue;
      std::string bytes = read_file(entry);
      bytes[100] ^= 1;
      write_file(entry, bytes);
    }
  }

  void expect_untouched_refusal(const std::string& command, const std::string& words) {
    auto before = snapshot();
    EXPECT_THAT(refusal_of(command), HasSubstr(words));
    auto after = snapshot();
    before.erase("control/lock");
    after.erase("control/lock");
    EXPECT_TRUE(after == before);
  }
};

TEST_F(Safekeeping, FilesOfAnotherProgramAreNotOverwritten) {
  for (const char* name :
       {"checkpoints/step-100/model.pt", "export/model.safetensors", "result.json"}) {
    std::filesystem::remove_all(path("out"));
    std::filesystem::create_directories((path("out") / name).parent_path());
    write_file(path("out") / name, "theirs");
    expect_untouched_refusal(kTrain, "would be overwritten");
  }
}

TEST_F(Safekeeping, ARestartedCommandGoesBackOnlyOnce) {
  run(kTrain);
  const std::string train = kTrainForever + "--from-step 0";
  Process& first = start(train);
  await("the first step", [&] { return count_events("first_step") == 2; });
  stop({&first});
  EXPECT_THAT(first.errors(), HasSubstr("--from-step 0 abandons the checkpoints of steps 200"));
  const std::string resuming =
      "resuming from the checkpoint of step " + std::to_string(result().steps);
  start(train).await_text(resuming);
}

TEST_F(Safekeeping, NothingIsAbandonedForADamagedCheckpoint) {
  run(kTrain + "--set train.max_steps=50");
  run(kTrain);
  flip_shard_of(50);
  expect_untouched_refusal(kTrain + "--from-step 50", "does not match its checksum");
}

TEST_F(Safekeeping, AFinishedResultIsNotGivenUpForADamagedCheckpoint) {
  run(kTrain);
  flip_shard_of(kSteps);
  expect_untouched_refusal("holdfast check job.toml --model-dir out --set train.max_steps=300",
                           "checksum");
  expect_untouched_refusal(kTrain + "--set train.max_steps=300", "checksum");
}

TEST_F(Safekeeping, ATruncatedExportIsWrittenAgain) {
  run(kTrain);
  std::filesystem::resize_file(path("out/export/model.safetensors"), 500);
  run(kTrain);
  expect_calm_weights();
}

TEST_F(Safekeeping, AHangUpSavesAndStops) {
  Process& job = start("env --default-signal=HUP " + kTrainForever);
  await_progress();
  job.signal(SIGHUP);
  EXPECT_EQ(job.exit_status(), 143);
  EXPECT_GT(result().steps, 0);
}

TEST_F(Safekeeping, CtrlZSuspendsEveryReplica) {
  Process& job = start(kTrainForever + "--workers 2");
  await_training(2);
  job.signal(SIGTSTP);
  for (const auto& [pid, arguments] : processes()) await_frozen(pid);
  job.signal(SIGCONT);
  await_progress();
  stop({&job});
  expect_calm_weights_on_resuming();
}

TEST_F(Safekeeping, OneWorkerThatCannotReadItsDataIsRetired) {
  Process& job = start(kTrainForever + "--workers 1");
  await_training(1);
  std::filesystem::copy_file(path("train-images.idx"), path("copy.idx"));
  Process& joiner = start(kTrain + "--role worker --set data.train.image=copy.idx");
  await_training(2);
  std::filesystem::remove(path("copy.idx"));
  ::kill(pid_of("worker 1"), SIGKILL);
  await_state("worker 1", "retired");
  stop({&job, &joiner});
  EXPECT_THAT(job.errors(), ContainsRegex("copy.idx[^\n]*the job goes on without it"));
  expect_calm_weights_on_resuming();
}

TEST_F(Safekeeping, ASecondReplicaOfOneNameIsToldWhy) {
  const TfCluster cluster({{"chief", 1}, {"worker", 1}});
  const std::string train = kTrainForever + "--set cluster.timeout_seconds=2";
  Process& chief = start(cluster.task("chief") + train);
  start(cluster.task("worker") + train);
  await_training(2);
  const Process& second = run(cluster.task("worker") + train, 2);
  EXPECT_THAT(second.errors(), HasSubstr("worker 0 on 127.0.0.1 is already running"));
  EXPECT_THAT(chief.errors(), HasSubstr("is already running"));
}

TEST_F(Safekeeping, ServersThatDieBeforeEachCheckpointGetAnEarlierOne) {
  Process& job = start(kTrainForever + "--set checkpoint.every_seconds=1000");
  await_progress();
  disturb("ps 0", SIGKILL);
  EXPECT_THAT(checkpoints(), IsEmpty());
  disturb("ps 0", SIGKILL);
  await("a checkpoint", [&] { return !checkpoints().empty(); });
  stop({&job});
  expect_calm_weights_on_resuming();
}

}  // namespace
}  // namespace holdfast
