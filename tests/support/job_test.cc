#include "tests/support/job_test.h"

#include <fmt/core.h>
#include <sys/prctl.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "checkpoint/catalogue.h"
#include "core/base/error.h"
#include "core/base/exit_status.h"
#include "core/storage/file_names.h"
#include "core/storage/lease_watch.h"
#include "core/storage/local_store.h"
#include "tests/support/idx.h"

namespace holdfast {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kToyJob = R"(seed = 3

[data]
train = { image = "train-images.idx", label = "train-labels.idx" }
eval = { image = "eval-images.idx", label = "eval-labels.idx" }

[features]
image = { type = "number", shape = [8, 8], divide_by = 255 }
label = { type = "class", count = 4 }

[model]
layers = [
  { type = "flatten" },
  { type = "dense", name = "hidden", units = 96, activation = "relu" },
  { type = "dropout", name = "drop", rate = 0.25 },
  { type = "dense", name = "logits", units = 4 },
]
loss = { type = "softmax_cross_entropy", target = "label" }
metrics = ["accuracy"]

[train]
batch_size = 32
slices = 5
max_steps = 200
)";

/// "worker 1", and "master 0" for the master, as in the names of logs and processes.
std::string with_index(std::string_view name) {
  return std::string(name) + (name.find(' ') == name.npos ? " 0" : "");
}

void show(std::string_view title, const std::string& text) {
  constexpr std::size_t kMostBytes = 3000;
  const std::size_t skipped = text.size() - std::min(text.size(), kMostBytes);
  fmt::print("----- {}\n{}{}", title, skipped > 0 ? "..." : "", text.substr(skipped));
}

bool descends_from_this(pid_t pid) {
  while (pid > 1 && pid != ::getpid()) pid = parent_of(pid);
  return pid == ::getpid();
}

}  // namespace

JobTest::JobTest() {
  // Orphans then stay this process's descendants, where `processes` finds them.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  write_toy_data(folder_.path(), 1003, 200);
  write_file(path("job.toml"), kToyJob);
}

void JobTest::TearDown() {
  if (HasFailure()) {
    for (const Process& process : processes_) {
      show(process.command(), process.output() + process.errors());
    }
    std::error_code absent;
    for (const fs::path& log : fs::directory_iterator(path("out/logs"), absent)) {
      show(log.filename().string(), read_file(log));
    }
  }
  kill_everything();
}

Process& JobTest::start(const std::string& command) {
  return processes_.emplace_back(command, folder_.path());
}

Process& JobTest::run(const std::string& command, int expected) {
  Process& process = start(command);
  EXPECT_EQ(process.exit_status(), expected) << command;
  return process;
}

std::string JobTest::refusal_of(const std::string& command) {
  std::string errors = run(command, kBadInput).errors();
  EXPECT_THAT(errors, testing::MatchesRegex("holdfast: [^\n]+\n")) << command;
  return errors;
}

Status JobTest::status() const {
  const bool is_running = live_lease(LocalStore(path("out"))).has_value();
  return read_status(LocalStore(path("out")), is_running).value_or(Status{});
}

ReplicaStatus JobTest::replica(std::string_view name) const {
  for (const ReplicaStatus& replica : status().replicas) {
    if (with_index(to_string(replica.name)) == with_index(name)) return replica;
  }
  return {};
}

Result JobTest::result() const {
  std::optional<Result> result = read_result(LocalStore(path("out")));
  if (!result) throw Error("there is no result.json");
  return *result;
}

std::vector<std::string> JobTest::losses() const {
  std::vector<std::string> losses;
  for (const Recovery& recovery : result().recoveries) {
    losses.push_back(fmt::format("{} {}", to_string(recovery.name), recovery.cause));
  }
  return losses;
}

Recovery JobTest::recovery_of(std::string_view name) const {
  std::optional<Recovery> newest;
  for (const Recovery& recovery : result().recoveries) {
    if (to_string(recovery.name) == name) newest = recovery;
  }
  if (!newest) throw Error(fmt::format("result.json has no recovery of {}", name));
  return *newest;
}

std::size_t JobTest::count_events(std::string_view event, std::string_view name) const {
  std::istringstream lines(LocalStore(path("out")).read_text(kEventsFile).value_or(""));
  std::size_t count = 0;
  // A last line with no end is still being written.
  for (std::string line; std::getline(lines, line) && !lines.eof();) {
    const auto json = nlohmann::json::parse(line);
    const std::string who = fmt::format("{} {}", json.value("role", ""), json.value("index", 0));
    if (json.at("event") == event && (name.empty() || who == with_index(name))) ++count;
  }
  return count;
}

std::vector<Step> JobTest::checkpoints() const {
  const std::set<Step> steps = list_checkpoints(LocalStore(path("out")));
  return {steps.begin(), steps.end()};
}

std::map<std::string, std::string> JobTest::snapshot() const {
  std::map<std::string, std::string> files;
  for (const fs::path& file : fs::recursive_directory_iterator(path("out"))) {
    if (fs::is_regular_file(file) && file.parent_path() != path("out") / kLeasesFolder)
      files[file.lexically_relative(path("out"))] = read_file(file);
  }
  return files;
}

std::map<pid_t, std::string> JobTest::processes() const {
  std::map<pid_t, std::string> found;
  for (const fs::path& entry : fs::directory_iterator("/proc")) {
    const pid_t pid = std::atoi(entry.filename().c_str());
    if (pid == 0 || !proc_file(pid, "comm").starts_with("holdfast")) continue;
    std::string arguments = proc_file(pid, "cmdline");
    std::ranges::replace(arguments, '\0', ' ');
    if (is_alive(pid) && descends_from_this(pid)) found[pid] = arguments;
  }
  return found;
}

pid_t JobTest::pid_of(std::string_view name) const {
  const std::string wanted = fmt::format("holdfast replica {} ", with_index(name));
  pid_t found = 0;
  await(fmt::format("{} to have a process", name), [&] {
    for (const auto& [pid, arguments] : processes()) {
      if (arguments == wanted) found = pid;
    }
    return found != 0;
  });
  return found;
}

Gate JobTest::hold_back(std::string_view name) const {
  std::string log = with_index(name) + ".log";
  std::ranges::replace(log, ' ', '-');
  return Gate(path("out/logs") / log);
}

void JobTest::await_workers(std::size_t count) const {
  await(fmt::format("{} workers to hold slices", count), [&] {
    const auto holds_slices = [](const ReplicaStatus& replica) { return replica.slices > 0; };
    return std::cmp_equal(std::ranges::count_if(status().replicas, holds_slices), count);
  });
}

// A new master or a rollback sets the step back, and a master's first reading may be old.
void JobTest::await_progress() const {
  std::optional<Step> before;
  await("training to go on", [&] {
    const Status now = status();
    if (now.state != JobState::running || now.activity != "training") {
      before.reset();
      return false;
    }
    return now.step > std::exchange(before, now.step).value_or(now.step);
  });
}

void JobTest::await_training(std::size_t workers) const {
  await_workers(workers);
  await_progress();
}

void JobTest::await_state(std::string_view name, std::string_view state) const {
  await(fmt::format("{} to be {}", name, state),
        [&] { return to_string(replica(name).state) == state; });
}

Step JobTest::save(const Process& supervisor) const {
  const Step before = status().checkpoint;
  supervisor.signal(SIGUSR1);
  await("a checkpoint", [&] { return status().checkpoint > before; });
  return status().checkpoint;
}

void JobTest::await_recovery(std::string_view name, std::size_t earlier) const {
  await(fmt::format("the recovery of {}", name),
        [&] { return count_events("recovery", name) > earlier; });
}

void JobTest::disturb(std::string_view name, int signal) const {
  const std::size_t before = count_events("recovery", name);
  ::kill(pid_of(name), signal);
  await_recovery(name, before);
  await_progress();
}

Process& JobTest::run_with_fault(const std::string& command, std::size_t workers,
                                 std::string_view victim, std::string_view trigger) {
  Gate gate = hold_back("ps 0");
  Process& job = start(command);
  await_workers(workers);
  const Tripwire tripwire(path(trigger), pid_of(victim), SIGKILL);
  gate.open();
  EXPECT_EQ(job.exit_status(), kFinished) << command;
  return job;
}

void JobTest::kill_everything() const {
  await("every process to be gone", [&] {
    const std::map<pid_t, std::string> victims = processes();
    for (const int signal : {SIGSTOP, SIGKILL}) {
      for (const auto& [pid, arguments] : victims) ::kill(pid, signal);
    }
    return victims.empty();
  });
}

void JobTest::stop(const std::vector<Process*>& supervisors) {
  run("holdfast stop out");
  for (Process* supervisor : supervisors) {
    EXPECT_EQ(supervisor->exit_status(), kStopped) << supervisor->command();
  }
  EXPECT_EQ(result().status(), "stopped");
}

Process& JobTest::start_calm_run(Step steps, const std::string& settings) {
  return start(fmt::format(
      "holdfast train job.toml --model-dir calm-{0} --workers 1 {1} --set train.max_steps={0}",
      steps, settings));
}

void JobTest::expect_calm_weights(const std::string& settings) {
  const Result finished = result();
  ASSERT_EQ(finished.status(), "finished");
  ASSERT_EQ(start_calm_run(finished.steps, settings).exit_status(), kFinished);
  expect_same_weights("out", fmt::format("calm-{}", finished.steps));
}

void JobTest::expect_calm_weights_on_resuming(const std::string& settings) {
  // Were training to start over, the comparison would say nothing about the first run.
  const Step saved = result().steps;
  ASSERT_GT(saved, 0);
  const Step steps = saved + 10;
  Process& calm = start_calm_run(steps, settings);
  const Process& resumed =
      run(fmt::format("{} --workers 1 {} --set train.max_steps={}", kTrain, settings, steps));
  EXPECT_THAT(resumed.output(), HasSubstr(fmt::format("from the checkpoint of step {}\n", saved)));
  ASSERT_EQ(calm.exit_status(), kFinished);
  // The job's own warnings, and none that the faults have left behind.
  EXPECT_EQ(resumed.errors(), calm.errors());
  expect_same_weights("out", fmt::format("calm-{}", steps));
}

void JobTest::expect_same_weights(std::string_view model_dir, std::string_view other) const {
  EXPECT_TRUE(read_file(path(model_dir) / kWeightsFile) == read_file(path(other) / kWeightsFile))
      << model_dir << " and " << other << " hold different weights";
  EXPECT_EQ(read_result(LocalStore(path(model_dir))).value().examples,
            read_result(LocalStore(path(other))).value().examples);
}

}  // namespace holdfast
