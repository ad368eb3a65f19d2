#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/clock.h"

namespace holdfast {

struct Command {
  /// Looked for in PATH if it has no slash.
  std::string program;
  /// With the program's name first.
  std::vector<std::string> arguments;
  /// The child's descriptor `i` is the parent's `descriptors[i]`, or closed if that is -1. It
  /// gets no others.
  std::vector<int> descriptors{0, 1, 2};
  /// What the child gets when the thread that started it ends.
  int orphan_signal = SIGKILL;
};

/// A child process in a group of its own, so that a signal to the parent's group, such as Ctrl-C,
/// is the parent's to deal with. For one thread.
class Subprocess {
 public:
  /// Throws Error if the program cannot be run.
  explicit Subprocess(const Command& command);
  /// Takes over a child of this process that was started in another way.
  explicit Subprocess(pid_t child) : pid_(child), orphan_signal_(SIGKILL) {}

  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  Subprocess(Subprocess&&) = delete;
  Subprocess& operator=(Subprocess&&) = delete;
  /// Sends the child its `orphan_signal`, and SIGKILL if that does not end it.
  ~Subprocess();

  pid_t pid() const { return pid_; }
  /// Does nothing once the child has been seen to end.
  void signal(int number) const;
  /// The child's status as `waitpid` gives it, or nothing if it still runs after `timeout`.
  std::optional<int> wait_for(Duration timeout);

 private:
  pid_t pid_ = 0;
  int orphan_signal_;
  std::optional<int> status_;
};

/// A status from `waitpid` as a shell would give it: 128 and the signal, for one that was killed.
int shell_status(int wait_status);

/// A program's standard output. Throws InputError if it fails, and Error if it outlasts `timeout`,
/// which ends all that it has started. Messages say `name`, never its arguments or its output:
/// either may hold a secret.
std::string output_of(Command command, std::string_view name, Duration timeout);

}  // namespace holdfast
