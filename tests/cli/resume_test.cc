// Stopping a job, and running it again.

#include <fmt/core.h>

#include "tests/support/job_test.h"

namespace holdfast::resume_test {
namespace {

namespace fs = std::filesystem;

class Stopping : public JobTest {
 protected:
  void expect_saved_stop(int signal, int exit_status, const std::string& reason) {
    Process& job = start(kTrainForever + "--workers 2 --ps 2");
    await_training(2);
    const Step seen = status().step;
    // To the whole group, as a terminal does.
    ::kill(-job.pid(), signal);
    EXPECT_EQ(job.exit_status(), exit_status);
    EXPECT_GE(result().steps, seen);
    EXPECT_TRUE(result().resumable);
    EXPECT_THAT(job.output(), testing::EndsWith(fmt::format(
                                  "stopped: {}; the same command resumes from step {}\n", reason,
                                  result().steps)));
    EXPECT_THAT(processes(), IsEmpty());
    expect_calm_weights_on_resuming();
  }
};

TEST_F(Stopping, SigtermSavesAndGives143) { expect_saved_stop(SIGTERM, 143, "it got SIGTERM"); }

TEST_F(Stopping, CtrlCSavesAndGives130) {
  expect_saved_stop(SIGINT, 130, "it was interrupted (Ctrl-C)");
}

TEST_F(Stopping, SigtermToEveryProcessAtOnceStillSaves) {
  Process& job = start(kTrainForever + "--workers 2 --ps 2");
  await_training(2);
  const Step seen = status().step;
  for (const auto& [pid, arguments] : processes()) ::kill(pid, SIGTERM);
  EXPECT_EQ(job.exit_status(), 143);
  EXPECT_GE(result().steps, seen);
  expect_calm_weights_on_resuming();
}

TEST_F(Stopping, ASecondCtrlCDoesNotWaitForTheCheckpoint) {
  Process& job = start(kTrainForever + "--workers 1 --set cluster.timeout_seconds=600");
  await_training(1);
  freeze(pid_of("ps 0"));
  job.signal(SIGINT);
  await("the job to try saving", [&] { return status().activity == "saving before it stops"; });
  job.signal(SIGINT);
  EXPECT_EQ(job.exit_status(), 130);
  EXPECT_THAT(job.output(), HasSubstr("stopped without saving"));
  EXPECT_THAT(processes(), IsEmpty());
}

TEST_F(Stopping, BeforeTheFirstStep) {
  Gate gate = hold_back("ps 0");
  Process& job = start(kTrain + "--workers 1");
  await_workers(1);
  job.signal(SIGTERM);
  EXPECT_EQ(job.exit_status(), 143);
  gate.open();
  run(kTrain);
  expect_calm_weights();
}

TEST_F(Stopping, TheCommandWaitsForTheEndAndMayBeRepeated) {
  Process& job = start(kTrainForever);
  await_progress();
  const Process& stopper = run("holdfast stop out");
  EXPECT_THAT(stopper.output(), HasSubstr(fmt::format("resumes from step {}\n", result().steps)));
  EXPECT_EQ(job.exit_status(), 143);
  EXPECT_THAT(run("holdfast stop out").output(), StartsWith("nothing to stop; the job is stopped"));
  expect_calm_weights_on_resuming();
}

TEST_F(Stopping, Sigusr1SavesAndGoesOn) {
  Process& job = start(kTrainForever);
  await_progress();
  EXPECT_THAT(checkpoints(), IsEmpty());
  const Step saved = save(job);
  EXPECT_THAT(checkpoints(), ElementsAre(saved));
  await_progress();
  stop({&job});
  EXPECT_GT(result().steps, saved);
}

class Resuming : public JobTest {
 protected:
  void expect_refusal(const std::string& command, const testing::Matcher<std::string>& message) {
    const auto before = snapshot();
    EXPECT_THAT(refusal_of(command), message);
    EXPECT_TRUE(snapshot() == before) << command << " changed the directory";
  }

  static std::string for_epochs(int epochs) {
    return fmt::format("{} --set train.epochs={} ", kTrain, epochs);
  }
};

TEST_F(Resuming, AFinishedJobDoesNothingAndSaysSo) {
  run(kTrain);
  const auto before = snapshot();
  EXPECT_THAT(run(kTrain).output(), HasSubstr("nothing to do, since it has already finished"));
  EXPECT_TRUE(snapshot() == before);
}

TEST_F(Resuming, MoreEpochsGoOn) {
  run(for_epochs(1) + "--workers 3");
  EXPECT_EQ(result().examples, 1003);
  EXPECT_THAT(run(for_epochs(3) + "--ps 2").output(), HasSubstr("checkpoint of step 34\n"));
  EXPECT_EQ(result().examples, 3 * 1003);
  expect_calm_weights();
}

TEST_F(Resuming, ABatchSizeAndSlicesChangeAtTheNextEpoch) {
  const std::string change = "--set train.batch_size=100 --set train.slices=2";
  run(kTrain + "--set train.max_steps=10");
  run(for_epochs(3) + "--workers 3 " + change);
  EXPECT_EQ(result().steps, 34 + (2 * 11));
  EXPECT_EQ(result().examples, 3 * 1003);

  run("holdfast train job.toml --model-dir later --set train.epochs=1");
  run("holdfast train job.toml --model-dir later --set train.epochs=3 " + change);
  expect_same_weights("out", "later");
}

TEST_F(Resuming, ALearningRateTakesEffect) {
  run(kTrain + "--set train.max_steps=100");
  const std::string weights = read_file(path("out/export/model.safetensors"));
  run(kTrain + "--set optimizer.learning_rate=1e-30");
  EXPECT_EQ(result().steps, kToySteps);
  EXPECT_TRUE(read_file(path("out/export/model.safetensors")) == weights);
}

TEST_F(Resuming, FromStepGoesBackAndForgetsWhatCameAfter) {
  run(kTrain + "--set train.max_steps=50");
  run(kTrain + "--set train.max_steps=300 --set optimizer.learning_rate=0.5");
  expect_refusal(kTrain + "--from-step 49", HasSubstr("it has steps 0, 50, 300"));
  EXPECT_THAT(run(kTrain + "--from-step 50").output(), HasSubstr("checkpoint of step 50\n"));
  EXPECT_THAT(checkpoints(), ElementsAre(50, 200));
  expect_calm_weights();
}

TEST_F(Resuming, OtherChangesAreRefusedByTheirKey) {
  run(kTrain + "--set train.max_steps=50");
  for (const auto& [key, value] :
       std::map<std::string, std::string>{{"seed", "4"},
                                          {"model.layers.hidden.units", "95"},
                                          {"model.layers.drop.rate", "0.5"},
                                          {"optimizer.type", "sgd"},
                                          {"features.image.divide_by", "256"},
                                          {"train.mode", "async"}}) {
    expect_refusal(fmt::format("{} --set {}={}", kTrain, key, value),
                   AllOf(HasSubstr(key), HasSubstr(value)));
  }
}

TEST_F(Resuming, DataMayMoveButNotChange) {
  run(kTrain + "--set train.max_steps=50");
  std::string images = read_file(path("train-images.idx"));
  write_file(path("moved.idx"), images);
  images.back() ^= 1;
  write_file(path("other.idx"), images);
  expect_refusal(
      kTrain + "--set data.train.image=other.idx",
      testing::AllOf(HasSubstr("other data: in data.train"), HasSubstr("other.idx is new")));
  run(kTrain + "--set data.train.image=moved.idx");
  expect_calm_weights();
}

TEST_F(Resuming, OnlyTheCheckpointsNeedBeWhole) {
  run(kTrain + "--set train.max_steps=50");
  for (const char* name :
       {"result.json", "control/records/1", "control/leases/1", "control/run.json",
        "control/job.json", "control/status.json", "export/model.json"}) {
    write_file(path("out") / name, "{\"torn");
  }
  EXPECT_THAT(run(kTrain).output(), HasSubstr("checkpoint of step 50\n"));
  expect_calm_weights();
}

TEST_F(Resuming, TheDirectoryMayMove) {
  run("holdfast train job.toml --model-dir 'else where' --set train.max_steps=50");
  fs::rename(path("else where"), path("out"));
  EXPECT_THAT(run(kTrain).output(), HasSubstr("checkpoint of step 50\n"));
  expect_calm_weights();
}

TEST_F(Resuming, AnExportWithNoCheckpointIsNotOverwritten) {
  run(kTrain + "--set train.max_steps=50");
  for (const char* name : {"out/checkpoints", "out/control/records"}) fs::remove_all(path(name));
  expect_refusal(kTrain, HasSubstr("has no checkpoint to go on from"));
}

TEST_F(Resuming, ADirectoryInUseIsRefused) {
  Gate gate = hold_back("master");
  Process& job = start(kTrain);
  gate.await_arrival();
  const std::string recipe = read_file(path("out/control/job.json"));
  const std::string run_info = read_file(path("out/control/run.json"));
  EXPECT_THAT(refusal_of(kTrain + "--set seed=4"), HasSubstr("out is in use by a running job"));
  EXPECT_EQ(read_file(path("out/control/job.json")), recipe);
  EXPECT_EQ(read_file(path("out/control/run.json")), run_info);
  gate.open();
  EXPECT_EQ(job.exit_status(), 0);
  EXPECT_EQ(count_events("started"), 1);
  expect_calm_weights();
}

}  // namespace
}  // namespace holdfast::resume_test
