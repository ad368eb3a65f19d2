#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/chaos/tasks.h"
#include "core/base/error.h"
#include "core/job/job.h"
#include "core/storage/local_store.h"
#include "report/cadence.h"
#include "report/result.h"
#include "report/status.h"

namespace holdfast {

using Say = std::function<void(const std::string& line)>;

/// Ctrl-C or SIGTERM came while a run was watched.
class Interrupted : public Error {
 public:
  explicit Interrupted(int signal) : Error("interrupted"), signal_(signal) {}
  int exit_status() const { return signal_ == SIGINT ? kInterrupted : kStopped; }

 private:
  int signal_;
};

struct RunOutcome {
  Duration took{};
  Result result;
};

struct RunPlan {
  /// "calm" or "disturbed".
  std::string name;
  Command command;
  /// How many times it is started.
  std::uint32_t hosts = 1;
  /// Where the command trains. It holds no job yet.
  std::filesystem::path model_dir;
  /// A new file, for what the command prints.
  std::filesystem::path output;
  /// Nothing for a script, whose job is known only once it has started.
  std::optional<ClusterOptions> cluster;
};

/// A command that chaos starts and watches, and which ends with this object. Making one blocks
/// SIGINT and SIGTERM in the thread for good.
class ChaosRun {
 public:
  /// Throws Error.
  ChaosRun(RunPlan plan, Say say);
  ChaosRun(const ChaosRun&) = delete;
  ChaosRun& operator=(const ChaosRun&) = delete;
  ChaosRun(ChaosRun&&) = delete;
  ChaosRun& operator=(ChaosRun&&) = delete;
  ~ChaosRun();

  /// Waits a moment and looks again; false once the run has ended. Throws Interrupted, and Error
  /// if the job hangs. What a script does before and after its job may take any time.
  bool watch();
  /// Call it once the run has ended. Throws InputError if the run refused its input, and Error
  /// unless it finished.
  RunOutcome outcome();

  ChaosTasks& tasks() { return tasks_; }
  /// The newest status that the master has written.
  const Status& status() const { return status_; }
  bool has_result() const;
  /// The recoveries that the job has reported since the last call.
  std::vector<Recovery> take_recoveries();

 private:
  void look();
  bool is_in_job();
  std::string exit_message() const;
  void show_last_output() const;

  RunPlan plan_;
  bool is_script_;
  LocalStore store_;
  Say say_;
  Instant began_;
  Instant looked_;
  Instant moved_;
  Cadence lines_;
  Status status_{.activity = "starting"};
  std::streamoff events_read_ = 0;
  ChaosTasks tasks_;
  std::optional<int> exit_status_;
};

}  // namespace holdfast
