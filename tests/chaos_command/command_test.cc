#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <thread>

#include "cli/chaos/process_handle.h"
#include "core/base/exit_status.h"
#include "core/base/memory_file.h"
#include "core/base/subprocess.h"
#include "core/storage/file_names.h"
#include "core/storage/local_store.h"
#include "launch/supervisor/host.h"
#include "report/status.h"
#include "tests/support/files.h"
#include "tests/support/idx.h"
#include "tests/support/sanitizers.h"

namespace holdfast::command_test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Json = nlohmann::json;
using Words = std::vector<std::string>;
using testing::HasSubstr;

constexpr Duration kPatience = 240s;
// A sanitizer makes the arithmetic up to a hundred times slower.
constexpr int kExamples = kIsSanitized ? 1000 : 4000;
constexpr int kUnits = kIsSanitized ? 16 : 512;

// Long enough for several of the status files by which chaos sees training.
constexpr std::string_view kJob = R"(
[data]
train = {{ image = "train-images.idx", label = "train-labels.idx" }}

[features]
image = {{ type = "number", shape = [8, 8], divide_by = 255 }}
label = {{ type = "class", count = 4 }}

[model]
layers = [
  {{ type = "flatten", input = "image" }},
  {{ type = "dense", units = {units}, activation = "relu" }},
  {{ type = "dropout", rate = 0.1 }},
  {{ type = "dense", units = {units}, activation = "relu" }},
  {{ type = "dense", units = 4 }},
]
loss = {{ type = "softmax_cross_entropy", target = "label" }}

[optimizer]
type = "adam"

[train]
batch_size = 128
slices = 2
epochs = 50

[checkpoint]
every_steps = 200

[cluster]
timeout_seconds = 2
)";

template <class Condition>
[[nodiscard]] bool eventually(const Condition& holds) {
  const Instant deadline = Instant::clock::now() + kPatience;
  while (!holds()) {
    if (Instant::clock::now() > deadline) return false;
    std::this_thread::sleep_for(2ms);
  }
  return true;
}

class ChaosCommand : public testing::Test {
 protected:
  ChaosCommand() {
    write_toy_data(folder_.path(), kExamples, 1);
    write_file(folder_ / "job.toml", fmt::format(kJob, fmt::arg("units", kUnits)));
  }

  void start(const Words& flags) {
    const std::string path =
        fmt::format("PATH={}:{}", (folder_ / "bin").string(), environment("PATH").value());
    Words words{"env",
                path,
                "OMPI_ALLOW_RUN_AS_ROOT=1",
                "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
                "OMPI_MCA_rmaps_base_oversubscribe=1",
                "OMPI_MCA_btl_tcp_if_include=lo",
                "OMPI_MCA_oob_tcp_if_include=lo",
                "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
                "PRTE_MCA_prte_if_include=lo",
                HOLDFAST_PROGRAM,
                "chaos",
                "--model-dir",
                folder_ / "out"};
    if (std::ranges::count(flags, "--") == 0) {
      words.insert(words.end(), {folder_ / "job.toml", "--workers=2"});
    }
    words.insert(words.end(), flags.begin(), flags.end());
    output_ = MemoryFile();
    errors_ = MemoryFile();
    chaos_.emplace(Command{.program = "env",
                           .arguments = std::move(words),
                           .descriptors = {0, output_.descriptor(), errors_.descriptor()}});
  }

  int finish() { return shell_status(chaos_->wait_for(kPatience).value()); }

  int run(const Words& flags) {
    start(flags);
    return finish();
  }

  /// `script` has the folder as its own, and the program as $0.
  int run_script(Words flags, std::string_view script) {
    flags.insert(flags.end(),
                 {"--", "sh", "-c", fmt::format("cd {} && {}", folder_.path().string(), script),
                  HOLDFAST_PROGRAM});
    return run(flags);
  }

  /// Puts in mpirun's place a script that runs the job locally, and ends its disturbed run's
  /// command with `ending`.
  void tamper_with_disturbed_run(std::string_view ending) {
    fs::create_directory(folder_ / "bin");
    write_file(folder_ / "bin/mpirun",
               fmt::format("#!/bin/sh\nshift 2\ncase \"$*\" in */disturbed*) \"$@\" {}; exit;; "
                           "esac\nexec \"$@\"\n",
                           ending));
    fs::permissions(folder_ / "bin/mpirun", fs::perms::owner_all);
  }

  std::string output() const { return read_from_start(output_.descriptor()); }
  std::string errors() const { return read_from_start(errors_.descriptor()); }
  Json report() const { return Json::parse(output()); }
  std::string weights(std::string_view run) const {
    return read_file(folder_ / "out" / run / kWeightsFile);
  }
  std::vector<ReplicaStatus> replicas(std::string_view run) const {
    return read_status(LocalStore(folder_ / "out" / run), true).value().replicas;
  }

  ScratchFolder folder_;
  MemoryFile output_;
  MemoryFile errors_;
  std::optional<Subprocess> chaos_;
};

TEST_F(ChaosCommand, PassesWithItsDefaults) {
  ASSERT_EQ(run({}), kFinished) << output() << errors();
  EXPECT_THAT(output(), HasSubstr("fault 1, step "));
  EXPECT_THAT(output(), HasSubstr("goodput "));
  EXPECT_THAT(output(), HasSubstr("the weights are the same bytes"));
  EXPECT_TRUE(weights("calm") == weights("disturbed"));
}

TEST_F(ChaosCommand, TakesOutSupervisorsAndHostsTheMastersToo) {
  ASSERT_EQ(run({"--hosts=3", "--roles=master", "--faults=kill", "--count=2", "--every=0.2",
                 "--json", "--set", "train.epochs=200"}),
            kFinished)
      << errors();
  const Json found = report();
  EXPECT_EQ(found["same_bytes"], true);
  ASSERT_EQ(found["faults"].size(), 2);
  EXPECT_EQ(found["faults"][0]["scope"], "host");
  EXPECT_EQ(found["faults"][1]["scope"], "supervisor");
}

TEST_F(ChaosCommand, KillsOnlyTheChosenRoleAndRetiresNone) {
  ASSERT_EQ(run({"--roles=worker", "--faults=kill", "--count=4", "--every=0.01", "--json", "--set",
                 "cluster.max_restarts=1"}),
            kFinished)
      << errors();
  const Json found = report();
  EXPECT_EQ(found["same_bytes"], true);
  EXPECT_GT(found["goodput"], 0);
  for (const Json& fault : found["faults"]) {
    EXPECT_EQ(fault["role"], "worker");
    EXPECT_EQ(fault["kind"], "kill");
  }
  EXPECT_GT(found["faults"].at(0)["paused_seconds"], 0);
  const std::string events = read_file(folder_ / "out/disturbed" / kEventsFile);
  EXPECT_THAT(events, HasSubstr("was killed by signal 9"));
  EXPECT_THAT(events, testing::Not(HasSubstr("retired")));
}

TEST_F(ChaosCommand, FreezesForLessAndForMoreThanTheTimeout) {
  ASSERT_EQ(run({"--roles=ps", "--faults=freeze", "--count=2", "--every=0.01", "--json", "--set",
                 "train.epochs=150"}),
            kFinished)
      << errors();
  const Json found = report();
  std::set<std::string> kinds;
  for (const Json& fault : found["faults"]) kinds.insert(fault["kind"].get<std::string>());
  EXPECT_THAT(kinds, testing::ElementsAre("long_freeze", "short_freeze"));
  EXPECT_THAT(output(), HasSubstr("was frozen for 2"));
}

TEST_F(ChaosCommand, RunsUnderMpirun) {
  ASSERT_EQ(run({"--mpirun", "--faults=kill,term", "--json"}), kFinished) << errors();
  EXPECT_EQ(report()["same_bytes"], true);
  EXPECT_TRUE(fs::exists(folder_ / "out/disturbed/logs/supervisor-worker-1.log"));
}

TEST_F(ChaosCommand, ComparesTheCountsOfAnAsyncJob) {
  ASSERT_EQ(run({"--faults=kill", "--json", "--set", "train.mode=async"}), kFinished) << errors();
  EXPECT_EQ(report()["same_bytes"], nullptr);
  EXPECT_EQ(report()["disturbed"]["examples"], 50 * kExamples);
  EXPECT_THAT(errors(), HasSubstr("an async job does not promise the same bytes"));
}

TEST_F(ChaosCommand, FailsIfNoFaultLanded) {
  EXPECT_EQ(run({"--set", "train.max_steps=1"}), kFailed);
  EXPECT_THAT(errors(), HasSubstr("no fault landed"));
}

TEST_F(ChaosCommand, FailsIfTheBytesDiffer) {
  tamper_with_disturbed_run("--set seed=99");
  EXPECT_EQ(run({"--mpirun", "--roles=worker", "--faults=kill", "--json"}), kFailed);
  EXPECT_EQ(report()["same_bytes"], false);
  EXPECT_THAT(errors(), HasSubstr("the weights differ"));
}

TEST_F(ChaosCommand, FailsIfAnAsyncJobCountsOtherExamples) {
  tamper_with_disturbed_run("--set train.epochs=49");
  EXPECT_EQ(run({"--mpirun", "--roles=worker", "--faults=kill", "--set", "train.mode=async"}),
            kFailed);
  EXPECT_THAT(errors(), HasSubstr("the counts differ"));
}

TEST_F(ChaosCommand, FailsIfTheDisturbedRunFails) {
  tamper_with_disturbed_run("--set optimizer.learning_rate=1e30");
  EXPECT_EQ(run({"--mpirun", "--json", "--set", "train.max_steps=20"}), kFailed);
  EXPECT_EQ(report()["passed"], false);
  EXPECT_THAT(errors(), HasSubstr("the disturbed run ended with status 1"));
  EXPECT_THAT(errors(), HasSubstr("not finite"));
}

TEST_F(ChaosCommand, OverwritesNothing) {
  for (const char* name : {"calm", "disturbed"}) {
    fs::create_directories(folder_ / "out" / name);
    write_file(folder_ / "out" / name / "mine", "precious");
    EXPECT_EQ(run({}), kBadInput);
    EXPECT_THAT(errors(), HasSubstr("overwrites nothing"));
    EXPECT_EQ(read_file(folder_ / "out" / name / "mine"), "precious");
    EXPECT_EQ(fs::remove_all(folder_ / "out"), 3);
  }
}

TEST_F(ChaosCommand, BadInputLeavesNothingInTheWay) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"--set=data.train.image=absent.idx", "absent.idx"},
      {"--set=train.epoch=2", "epochs"},
      {"--roles=boss", "boss"},
      {"--faults=burn", "burn"},
      {"--count=0", "--count"},
      {"--every=nan", "--every"}};
  for (const auto& [flag, cause] : cases) {
    EXPECT_EQ(run({flag}), kBadInput) << flag;
    EXPECT_THAT(errors(), HasSubstr(cause));
    EXPECT_FALSE(fs::exists(folder_ / "out/calm"));
  }
}

TEST_F(ChaosCommand, DisturbsAScriptInTheDirectoryThatItNames) {
  ASSERT_EQ(
      run_script({"--faults=kill", "--json", "--set=cluster.max_restarts=1"},
                 "$0 train job.toml --model-dir out/ --workers 2 && cp out/result.json out/mine"),
      kFinished)
      << errors();
  EXPECT_EQ(report()["same_bytes"], true);
  EXPECT_TRUE(weights("calm") == weights("disturbed"));
  EXPECT_THAT(read_file(folder_ / "out/disturbed/mine"), HasSubstr("was killed by signal 9"));
  EXPECT_THAT(read_file(folder_ / "out/calm" / kRecipeFile),
              testing::ContainsRegex("max_restarts\": ?1[^0-9]"));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_ / "out"), {}), 2);
}

TEST_F(ChaosCommand, AScriptTouchesNothingOfTheUsers) {
  EXPECT_EQ(run_script({}, "$0 train job.toml --model-dir other"), kBadInput);
  EXPECT_THAT(errors(), HasSubstr("the script trains in other, but chaos watches"));
  EXPECT_FALSE(fs::exists(folder_ / "other"));
  EXPECT_EQ(run_script({}, "true"), kBadInput);
  EXPECT_THAT(errors(), HasSubstr("started no job"));
  EXPECT_EQ(run_script({"--set=seed=1"}, "true"), kBadInput);
  EXPECT_THAT(errors(), HasSubstr("only keys of cluster and checkpoint"));

  write_file(folder_ / "out/mine", "precious");
  EXPECT_EQ(run_script({}, "echo lost >out/mine"), kBadInput);
  EXPECT_THAT(errors(), HasSubstr("overwrites nothing"));
  EXPECT_EQ(read_file(folder_ / "out/mine"), "precious");
}

TEST_F(ChaosCommand, CtrlCEndsEveryProcessEvenAFrozenOne) {
  start({"--roles=ps", "--faults=freeze", "--count=2", "--every=0.01", "--set", "train.epochs=150",
         "--set", "cluster.timeout_seconds=600"});
  const auto is_frozen = [](const ReplicaStatus& replica) {
    return replica.state == ReplicaState::silent;
  };
  ASSERT_TRUE(eventually([&] { return std::ranges::any_of(replicas("disturbed"), is_frozen); }));
  std::vector<ProcessHandle> processes;
  for (const ReplicaStatus& replica : replicas("disturbed")) {
    processes.push_back(ProcessHandle::open(replica.pid, replica.name, chaos_->pid()).value());
  }

  chaos_->signal(SIGINT);
  EXPECT_EQ(finish(), kInterrupted);
  EXPECT_TRUE(
      eventually([&] { return std::ranges::none_of(processes, &ProcessHandle::is_alive); }));
}

TEST_F(ChaosCommand, AVictimIsTheNamedReplicaOfTheGivenAncestor) {
  start({"--set", "train.epochs=1000000"});
  ASSERT_TRUE(eventually([&] { return !replicas("calm").empty(); }));
  const ReplicaStatus master = replicas("calm").front();
  const Subprocess bystander({.program = "sleep", .arguments = {"sleep", "600"}});

  EXPECT_TRUE(ProcessHandle::open(master.pid, master.name, chaos_->pid()));
  EXPECT_FALSE(ProcessHandle::open(master.pid, master.name, bystander.pid()));
  EXPECT_FALSE(ProcessHandle::open(master.pid, {.role = Role::worker}, chaos_->pid()));
  EXPECT_FALSE(ProcessHandle::open(bystander.pid(), master.name, ::getpid()));
  EXPECT_FALSE(ProcessHandle::open(0, master.name, chaos_->pid()));
}

}  // namespace
}  // namespace holdfast::command_test
