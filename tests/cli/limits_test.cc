// Output that cannot be written, and the limits that a shell or a container sets.

#include <fmt/core.h>

#include <csignal>

#include "tests/support/job_test.h"
#include "tests/support/sandbox.h"
#include "tests/support/sanitizers.h"

namespace holdfast::limits_test {
namespace {

using testing::EndsWith;

class LostOutput : public JobTest {};

TEST_F(LostOutput, FailsEveryCommandThatItIsFor) {
  run(kTrain + "--train.max_steps=2 > /dev/full");
  for (const char* command :
       {"status out", "status out --json", "evaluate out", "evaluate out --json", "inspect out",
        "inspect eval-images.idx", "check job.toml", "check job.toml --log-format json", "stop out",
        "predict out --data image=eval-images.idx", "export out", "--help", "train --help",
        "--version"}) {
    EXPECT_THAT(run(fmt::format("holdfast {} > /dev/full", command), kFailed).errors(),
                HasSubstr("cannot write to standard output: No space left on device"));
  }
  EXPECT_THAT(run("holdfast status out >&-", kFailed).errors(), EndsWith("Bad file descriptor\n"));
  EXPECT_THAT(run("prlimit --fsize=200 holdfast status out --json > status.json", kFailed).errors(),
              EndsWith("File too large (ulimit -f allows 200 bytes)\n"));
}

TEST_F(LostOutput, IsNoFailureIfItsReaderHasGone) {
  run("mkfifo pipe");
  // The pipe is opened for writing while it has a reader, which is then closed.
  EXPECT_EQ(run("holdfast check job.toml 3<>pipe >pipe 3<&-").errors(), "");
}

TEST_F(LostOutput, DoesNotKeepAJobFromBeingStopped) {
  Process& job = start(kTrainForever + "--workers 1");
  await_training(1);
  run("holdfast stop out > /dev/full", kFailed);
  EXPECT_EQ(job.exit_status(), kStopped);
}

class Limits : public JobTest {
 protected:
  /// Lets the test write the files of the outermost cgroup.
  void replace_cgroups(const std::string& script) {
    sandbox_.emplace("--mount").run(
        "mount -t tmpfs none /sys/fs/cgroup; cd /sys/fs/cgroup; ln -s . cpu; ln -s . memory; " +
        script);
  }

  std::optional<Sandbox> sandbox_;
};

TEST_F(Limits, OnOpenFilesIsNamedWhereverItIsReached) {
  SKIP_UNDER_SANITIZERS();
  int failures = 0;
  for (int files = 12; files <= 28; ++files) {
    Process& job = start(
        fmt::format("prlimit --nofile={0} holdfast train job.toml --model-dir out-{0} --workers 2 "
                    "--train.max_steps=2 --cluster.wait_seconds=2 --cluster.max_restarts=2",
                    files));
    if (job.exit_status() == kFinished) continue;
    ++failures;
    EXPECT_THAT(job.output() + job.errors(), ContainsRegex("[Tt]oo many open files")) << files;
  }
  EXPECT_GT(failures, 0);
}

TEST_F(Limits, OnMemoryIsNamed) {
  SKIP_UNDER_SANITIZERS();
  Process& job = start("prlimit --data=300000000 " + kTrain +
                       "--workers 1 --model.layers.hidden.units=400000 --cluster.transport=tcp "
                       "--cluster.max_restarts=1");
  EXPECT_NE(job.exit_status(), kFinished);
  EXPECT_THAT(job.errors(), HasSubstr("(ulimit -d allows 300000000 bytes)"));
}

TEST_F(Limits, ACpuQuotaCountsTheWorkers) {
  SKIP_WITHOUT_SANDBOX();
  replace_cgroups("echo 50000 100000 > cpu.max");
  EXPECT_THAT(run(sandbox_->enter(kTrain + "--train.max_steps=2")).output(),
              HasSubstr(" 1 worker, "));
}

TEST_F(Limits, AKillForLackOfMemoryIsToldFromOthers) {
  SKIP_WITHOUT_SANDBOX();
  replace_cgroups("echo 1000000000 > memory.max; echo oom_kill 4 > memory.events");
  Process& job = start(sandbox_->enter(kTrainForever + "--workers 1"));
  await_training(1);
  disturb("worker 0", SIGKILL);
  sandbox_->run("echo oom_kill 5 > /sys/fs/cgroup/memory.events");
  disturb("worker 0", SIGKILL);
  disturb("worker 0", SIGKILL);
  stop({&job});
  const std::string killed = "worker 0 was killed by signal 9";
  EXPECT_THAT(
      losses(),
      ElementsAre(killed, killed + " (probably out of memory: the limit is 1.0 GB)", killed));
}

}  // namespace
}  // namespace holdfast::limits_test
