#pragma once

#include <gmock/gmock.h>

#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "report/result.h"
#include "report/status.h"
#include "tests/support/files.h"
#include "tests/support/process.h"
#include "tests/support/traps.h"

namespace holdfast {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::Not;
using testing::StartsWith;

/// The toy job, for kToySteps steps. Its four blocks of parameters, unequal slices, ragged epochs,
/// dropout and Adam make any slip show in the weights. An epoch is 1,003 examples in 34 steps.
inline const std::string kTrain = "holdfast train job.toml --model-dir out ";
inline constexpr Step kToySteps = 200;
/// The same job until it is stopped, so that no fault can come too late.
inline const std::string kTrainForever = kTrain + "--set train.max_steps=1000000000 ";
/// The same for kLongSteps, with checkpoints early on for a Tripwire.
inline const std::string kTrainLong =
    kTrain + "--set train.max_steps=1500 --set checkpoint.every_steps=100 ";
inline constexpr Step kLongSteps = 1500;

/// Runs the program as a user would, in a scratch folder that holds job.toml and its data, and
/// watches the model directory `out`. Replicas go by their names: "master", "ps 0", "worker 1". If
/// a test fails, all that was printed and logged is shown.
class JobTest : public testing::Test {
 protected:
  JobTest();
  void TearDown() override;

  std::filesystem::path path(std::string_view name) const { return folder_ / name; }

  Process& start(const std::string& command);
  /// Waits for the end, and fails the test unless the status is `expected`.
  Process& run(const std::string& command, int expected = 0);
  /// Expects status 2 and one line on standard error, which it returns.
  std::string refusal_of(const std::string& command);

  /// What `holdfast status` shows.
  Status status() const;
  /// As in `status()`; with no state if it is not listed.
  ReplicaStatus replica(std::string_view name) const;
  /// Throws unless result.json is there.
  Result result() const;
  /// Each of the result's recoveries, as "worker 1 was killed by signal 9".
  std::vector<std::string> losses() const;
  /// The newest of the result's recoveries of this replica. Throws if there is none.
  Recovery recovery_of(std::string_view name) const;
  /// How many lines of events.jsonl tell of `event`, for one replica if it is named.
  std::size_t count_events(std::string_view event, std::string_view name = {}) const;
  /// The steps that have a manifest, in order.
  std::vector<Step> checkpoints() const;
  /// By name, the bytes of every file in `out` but the lease, which even a refused run takes.
  std::map<std::string, std::string> snapshot() const;

  /// The live processes of this test that run `holdfast`, each with its arguments.
  std::map<pid_t, std::string> processes() const;
  /// Waits until the replica has a process, whether or not the master knows of it.
  pid_t pid_of(std::string_view name) const;

  /// Keeps a replica from starting, since the first thing that it does is to open its log.
  Gate hold_back(std::string_view name) const;
  /// Waits until this many workers hold slices, which they do even before the first step.
  void await_workers(std::size_t count) const;
  /// Waits until steps are being made.
  void await_progress() const;
  /// Both of the above.
  void await_training(std::size_t workers) const;
  void await_state(std::string_view name, std::string_view state) const;
  /// Has the job write a checkpoint, and returns its step.
  Step save(const Process& supervisor) const;
  /// Waits until the job has told of a recovery of the replica, beyond `earlier` ones.
  void await_recovery(std::string_view name, std::size_t earlier = 0) const;
  /// Signals a replica, then waits until the job has told of its recovery and trains again.
  void disturb(std::string_view name, int signal) const;
  /// Runs `command` to its end, and signals `victim` as the first thing is created in `trigger`.
  /// No step is made until all `workers` take part.
  Process& run_with_fault(const std::string& command, std::size_t workers, std::string_view victim,
                          std::string_view trigger = "out/checkpoints");
  /// Kills every process of the job, so that none sees another die.
  void kill_everything() const;

  /// Runs `holdfast stop`, and expects these to exit with 143.
  void stop(const std::vector<Process*>& supervisors);
  /// Expects that the job has finished, with the bytes of an undisturbed run of as many steps.
  /// `settings` are the options of the job that bear on the model.
  void expect_calm_weights(const std::string& settings = "");
  /// The same for a job that was stopped: it is resumed for a few more steps first.
  void expect_calm_weights_on_resuming(const std::string& settings = "");
  void expect_same_weights(std::string_view model_dir, std::string_view other) const;

 private:
  Process& start_calm_run(Step steps, const std::string& settings);

  ScratchFolder folder_;
  std::list<Process> processes_;
};

}  // namespace holdfast
