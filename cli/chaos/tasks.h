#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <optional>

#include "core/base/file_descriptor.h"
#include "core/base/subprocess.h"

namespace holdfast {

/// The processes that chaos starts for a run: the command once, or once for each of several hosts,
/// as a PyTorchJob does. They end with this object. For one thread.
class ChaosTasks {
 public:
  /// `hosts` is 1 for a command that is its own launcher. All write to the new file `output`.
  /// Throws InputError if the command cannot be run, and Error.
  ChaosTasks(Command command, std::uint32_t hosts, const std::filesystem::path& output);

  std::size_t size() const { return tasks_.size(); }
  /// Nothing unless the task is running.
  std::optional<pid_t> pid_of(std::size_t task);
  /// The task is about to end through a fault, and starts again `after` it has.
  void expect_end(std::size_t task, Duration after) { tasks_.at(task).restart_after = after; }
  bool expects_an_end() const;

  /// Starts the tasks that are due again, unless the job `is_over`. Returns a shell's status once
  /// all have ended, or one has failed by itself.
  std::optional<int> advance(bool is_over);

 private:
  struct Task {
    std::optional<Subprocess> process;
    std::optional<Duration> restart_after;
    std::optional<Instant> ended;
  };

  void start(std::size_t task);

  Command command_;
  FileDescriptor input_;
  FileDescriptor output_;
  std::deque<Task> tasks_;
};

}  // namespace holdfast
