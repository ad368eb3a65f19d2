// What is in a model directory is not lost to a careless command, or to a terminal.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/job_test.h"
#include "tests/support/tf_cluster.h"

namespace holdfast::safekeeping_test {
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
    const auto before = snapshot();
    EXPECT_THAT(refusal_of(command), HasSubstr(words));
    EXPECT_TRUE(snapshot() == before);
  }
};

TEST_F(Safekeeping, FilesOfAnotherProgramAreNotOverwritten) {
  for (const char* name :
       {"checkpoints/step-100/model.pt", "checkpoints/step-0/model.pt", "export/model.safetensors",
        "result.json", "report.html", "events.jsonl", "onnx/model.onnx", "control/status.json"}) {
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
  flip_shard_of(kToySteps);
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

TEST_F(Safekeeping, AnEarlierRunsExportIsNotPassedOffAsFinal) {
  run(kTrain);
  EXPECT_THAT(run("holdfast evaluate out").errors(), IsEmpty());
  run(kTrainForever + "--set train.max_seconds=0.1", 143);
  EXPECT_THAT(run("holdfast evaluate out").errors(), HasSubstr("may be an earlier run's"));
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

TEST_F(Safekeeping, AnOutputThatNobodyReadsHoldsNothingUp) {
  const std::filesystem::path fifo = path("output");
  ASSERT_EQ(::mkfifo(fifo.c_str(), 0600), 0);
  const FileDescriptor pipe(::open(fifo.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  const Process& job = start(kTrainForever + "--workers 2 > output");
  await_training(2);
  while (::write(pipe.get(), "x", 1) == 1) continue;
  disturb("worker 1", SIGKILL);
  EXPECT_GT(save(job), 0);
  run("holdfast stop out");
  EXPECT_THAT(losses(), ElementsAre("worker 1 was killed by signal 9"));
}

TEST_F(Safekeeping, AModelThatCannotFitInMemoryIsRefused) {
  std::string huge = " --set train.batch_size=10000 --set 'model.layers=[{type=flatten}, ";
  for (int layer = 0; layer < 250; ++layer) {
    huge += "{type=dense, units=1000000}, {type=dense, units=1}, ";
  }
  huge += "{type=dense, units=4}]'";
  for (const std::string& command : {kTrain, std::string("holdfast check job.toml")}) {
    EXPECT_THAT(refusal_of(command + huge),
                AllOf(HasSubstr("does not fit in memory"), HasSubstr("dense_1)")));
    EXPECT_THAT(refusal_of(command.substr(0, command.find(" --")) + huge +
                           " --model-dir job.toml/out --set data.eval.label=absent.idx"),
                AllOf(HasSubstr("does not fit in memory"), HasSubstr("job.toml/out cannot be used"),
                      HasSubstr("absent.idx")));
  }
}

TEST_F(Safekeeping, RanksThatDoNotShareTheDirectoryAreRefused) {
  const Process& job =
      run("mpirun -np 1 " + kTrain + ": -np 1 holdfast train job.toml --model-dir other", 2);
  EXPECT_THAT(job.errors(),
              HasSubstr("rank 1 on 127.0.0.1 does not share the model directory out"));
}

TEST_F(Safekeeping, ATaskThatDoesNotShareTheDirectoryIsToldSo) {
  const TfCluster cluster({{"chief", 1}, {"worker", 1}});
  start(cluster.task("chief") + kTrainForever);
  await_progress();
  const Process& worker =
      run(cluster.task("worker") +
              "holdfast train job.toml --model-dir other --set cluster.timeout_seconds=1",
          2);
  EXPECT_THAT(worker.errors(), HasSubstr("does not share the model directory other"));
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
  const std::string train = kTrainForever + "--ps 1 --set cluster.timeout_seconds=2";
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
}  // namespace holdfast::safekeeping_test
