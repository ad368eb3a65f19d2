// Damaged checkpoints, and storage that takes no more.

#include <fmt/core.h>

#include <fstream>

#include "tests/support/job_test.h"
#include "tests/support/sandbox.h"

namespace holdfast::disk_test {
namespace {

namespace fs = std::filesystem;

struct Damage {
  std::string name;
  std::string file;
  void (*inflict)(const fs::path&) = nullptr;
};

void PrintTo(const Damage& damage, std::ostream* out) { *out << damage.name; }

void tear(const fs::path& file) { fs::resize_file(file, fs::file_size(file) / 2); }
void lose(const fs::path& file) { fs::remove(file); }
void flip_a_bit(const fs::path& file) {
  std::string bytes = read_file(file);
  bytes.at(bytes.size() * 2 / 3) ^= 1;
  write_file(file, bytes);
}

class DamagedFile : public JobTest, public testing::WithParamInterface<Damage> {
 protected:
  /// Returns its name.
  std::string damage(Step step) {
    std::string name = fmt::format("out/checkpoints/step-{}/", step);
    for (const fs::path& file : fs::directory_iterator(path(name))) {
      if (file.filename().string().starts_with(GetParam().file)) name += file.filename();
    }
    GetParam().inflict(path(name));
    return name;
  }
};

TEST_P(DamagedFile, IsNamedAndTheCheckpointBeforeItIsUsed) {
  run(kTrain + "--ps 2 --set train.max_steps=50");
  run(kTrain + "--ps 2 --set train.max_steps=100");
  const std::string file = damage(100);
  const Process& job = run(kTrain + "--ps 3");
  EXPECT_THAT(job.errors(), ContainsRegex("^holdfast: warning: " + file +
                                          " [^\n]*going back to the checkpoint of step 50\n$"));
  expect_calm_weights();
}

TEST_P(DamagedFile, InTheOnlyCheckpointIsNoReasonToStartOverSilently) {
  run(kTrain + "--ps 2 --set train.max_steps=50");
  const std::string weights = read_file(path("out/export/model.safetensors"));
  const std::string file = damage(50);
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT(refusal_of(kTrain), AllOf(HasSubstr(file), HasSubstr("--from-step 0")));
  }
  EXPECT_TRUE(read_file(path("out/export/model.safetensors")) == weights);
  run(kTrain + "--from-step 0");
  expect_calm_weights();
}

INSTANTIATE_TEST_SUITE_P(Each, DamagedFile,
                         testing::Values(Damage{"TornShard", "shard-1", tear},
                                         Damage{"MissingShard", "shard-0", lose},
                                         Damage{"FlippedShard", "shard-1", flip_a_bit},
                                         Damage{"TornManifest", "manifest", tear},
                                         Damage{"MissingManifest", "manifest", lose},
                                         Damage{"FlippedManifest", "manifest", flip_a_bit}));

class Disk : public JobTest {
 protected:
  /// Puts the model directory on a disk of 2 MB.
  void use_small_disk(const std::string& options = "size=2m") {
    fs::create_directory(path("disk"));
    sandbox_.emplace("--mount").run(
        fmt::format("mount -t tmpfs -o {} none {}", options, path("disk").string()));
    fs::create_directory_symlink(sandbox_->from_outside(path("disk")), path("out"));
  }

  void fill_disk() { std::ofstream(path("out/filler")) << std::string(2 << 20, 'x'); }

  /// The job keeps replacing its files, and each time frees some room for a moment.
  void fill_until_stale(const std::function<void()>& fill) {
    await("the status to be stale", [&] {
      fill();
      return run("holdfast status out").output().find("\nwarning     this status is stale") !=
             std::string::npos;
    });
  }
  void top_up_disk() {
    std::ofstream(path("out/filler"), std::ios::app) << std::string(2 << 20, 'x');
  }

  std::optional<Sandbox> sandbox_;
};

TEST_F(Disk, OnlyTheNewestCheckpointsAreKept) {
  for (const int steps : {10, 20, 30}) {
    run(fmt::format("{} --set checkpoint.keep=2 --set train.max_steps={}", kTrain, steps));
  }
  EXPECT_THAT(checkpoints(), ElementsAre(20, 30));
  EXPECT_FALSE(fs::exists(path("out/checkpoints/step-10")));
}

TEST_F(Disk, CheckpointsComeByTimeOrBySteps) {
  Process& job = start(kTrainForever + "--set checkpoint.every_seconds=0.2");
  await("two checkpoints", [&] { return count_events("checkpoint") >= 2; });
  stop({&job});

  fs::remove_all(path("out"));
  run(kTrainLong + "--set checkpoint.keep=99");
  EXPECT_THAT(checkpoints(), Contains(100));
  for (const Step step : checkpoints()) EXPECT_EQ(step % 100, 0);
}

TEST_F(Disk, DamageThatARollbackFindsTakesItFurtherBack) {
  Process& job = start(kTrainForever + "--workers 1");
  await_training(1);
  const Step older = save(job);
  const Step newer = save(job);
  flip_a_bit(path(fmt::format("out/checkpoints/step-{}/shard-0-view-1.bin", newer)));
  disturb("ps 0", SIGKILL);
  // Until then the damaged checkpoint is the newest, and the next run would warn of it too.
  await("the damaged step to be passed", [&] { return status().step > newer; });
  stop({&job});
  EXPECT_THAT(job.errors(), HasSubstr("shard-0-view-1.bin does not match its checksum"));
  EXPECT_EQ(recovery_of("ps 0").steps_replayed, recovery_of("ps 0").step - older);
  expect_calm_weights_on_resuming();
}

TEST_F(Disk, ACheckpointThatWasFoundDamagedIsNotAnnouncedAsTheOneToResumeFrom) {
  const std::string train =
      kTrain + "--workers 1 --set checkpoint.every_steps=100 --set train.max_steps=";
  // As if it had been cut off: after a run that has finished, the contents are always checked.
  const auto run_without_result = [&](const char* steps) {
    run(train + steps);
    fs::remove(path("out/result.json"));
  };
  run_without_result("200");
  flip_a_bit(path("out/checkpoints/step-200/shard-0-view-1.bin"));
  run_without_result("150");
  const Process& resumed = run(train + "160");
  EXPECT_THAT(resumed.output(), HasSubstr("from the checkpoint of step 150\n"));
  EXPECT_THAT(resumed.errors(), HasSubstr("step-200/shard-0-view-1.bin does not match"));
  expect_calm_weights();
}

TEST_F(Disk, AFullOneWarnsAndLeavesTheOldCheckpointWhole) {
  SKIP_WITHOUT_SANDBOX();
  use_small_disk();
  Process& job = start(kTrainForever + "--workers 1 --set checkpoint.keep=1");
  await_training(1);
  const Step saved = save(job);
  fill_disk();
  job.signal(SIGUSR1);
  job.await_text("No space left on device; training goes on");
  EXPECT_THAT(checkpoints(), ElementsAre(saved));

  fs::remove(path("out/filler"));
  disturb("ps 0", SIGKILL);
  stop({&job});
  EXPECT_EQ(recovery_of("ps 0").steps_replayed, recovery_of("ps 0").step - saved);
  expect_calm_weights_on_resuming();
}

TEST_F(Disk, OnAFullOneTheStatusIsStaleAndTheJobCanBeStopped) {
  SKIP_WITHOUT_SANDBOX();
  use_small_disk();
  Process& job = start(kTrainForever + "--workers 1");
  await_training(1);
  const Step saved = save(job);
  fill_until_stale([&] { top_up_disk(); });
  EXPECT_THAT(run("holdfast status out --json").output(),
              ContainsRegex("\"stale_seconds\": [0-9]"));
  stop({&job});
  EXPECT_EQ(result().steps, saved);
  fs::remove(path("out/filler"));
  expect_calm_weights_on_resuming();
}

TEST_F(Disk, AJobCanBeStoppedOnOneThatTakesNoFurtherFile) {
  SKIP_WITHOUT_SANDBOX();
  use_small_disk("size=2m,nr_inodes=100");
  Process& job = start(kTrainForever + "--workers 1");
  await_training(1);
  fill_until_stale([&, files = 0]() mutable {
    while (std::ofstream(path(fmt::format("out/empty-{}", files)))) ++files;
  });
  run("holdfast stop out");
  EXPECT_EQ(job.exit_status(), kStopped);
}

TEST_F(Disk, AFullOneDoesNotKeepASignalFromTheHostsOfAHostfile) {
  SKIP_WITHOUT_SANDBOX();
  use_small_disk();
  write_file(path("hosts"), "localhost slots=1\n");
  Process& job = start(kTrainForever + "--hostfile hosts");
  await_training(1);
  fill_until_stale([&] { top_up_disk(); });
  job.signal(SIGTERM);
  EXPECT_EQ(job.exit_status(), kStopped);
  EXPECT_EQ(result().status(), "stopped");
}

TEST_F(Disk, OneThatIsFullAtTheEndFailsTheJob) {
  SKIP_WITHOUT_SANDBOX();
  use_small_disk();
  Gate gate = hold_back("worker 0");
  Process& job = start(kTrain + "--workers 1");
  await_state("ps 0", "running");
  fill_disk();
  gate.open();
  EXPECT_EQ(job.exit_status(), 1);
  EXPECT_THAT(job.errors(), ContainsRegex("could not be exported[^\n]*No space left on device\n$"));
  fs::remove(path("out/filler"));
  run(kTrain);
  expect_calm_weights();
}

TEST_F(Disk, OneThatIsFullFromTheStartIsRefused) {
  SKIP_WITHOUT_SANDBOX();
  use_small_disk();
  fill_disk();
  EXPECT_THAT(refusal_of(kTrain), HasSubstr("No space left on device"));
}

TEST_F(Disk, AJobThatCannotWriteItsExportHasFailedAndCanBeResumed) {
  Gate gate = hold_back("ps 0");
  Process& job = start(kTrain);
  gate.await_arrival();
  write_file(path("out/export"), "in the way");
  gate.open();
  EXPECT_EQ(job.exit_status(), 1);
  EXPECT_THAT(job.errors(), HasSubstr("failed: the model could not be exported"));
  EXPECT_TRUE(result().resumable);

  fs::remove(path("out/export"));
  EXPECT_THAT(run(kTrain).output(), HasSubstr("step 200, which leaves no step to train"));
  expect_calm_weights();
}

}  // namespace
}  // namespace holdfast::disk_test
