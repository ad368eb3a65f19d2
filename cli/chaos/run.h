#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/base/subprocess.h"
#include "core/storage/local_store.h"
#include "launch/train.h"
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

/// One `holdfast train` that chaos starts and watches, and which ends with this object. Making one
/// blocks SIGINT and SIGTERM in the thread for good.
class ChaosRun {
 public:
  /// `options.model_dir` is an empty folder, which also gets what the run prints. With `ranks` it
  /// runs under mpirun. It counts as hung if nothing moves for `timeout`. Throws Error.
  ChaosRun(std::string name, const TrainOptions& options, std::optional<std::uint32_t> ranks,
           Duration timeout, Say say);

  /// Waits a moment and looks again; false once the run has ended. Throws Interrupted, and Error
  /// if the run hangs.
  bool watch();
  /// Call it once the run has ended. Throws InputError if the run refused its input, and Error
  /// unless it finished.
  RunOutcome outcome();

  pid_t launcher() const { return launcher_.pid(); }
  /// The newest status that the master has written.
  const Status& status() const { return status_; }
  bool has_result() const;
  /// The recoveries that the job has reported since the last call.
  std::vector<Recovery> take_recoveries();

 private:
  void look();
  std::string exit_message() const;

  std::string name_;
  LocalStore store_;
  Duration timeout_;
  Say say_;
  Instant began_;
  Instant looked_;
  Instant moved_;
  Cadence lines_;
  Status status_{.activity = "starting"};
  std::streamoff events_read_ = 0;
  Subprocess launcher_;
};

}  // namespace holdfast
