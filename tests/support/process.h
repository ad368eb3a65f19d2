#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "core/base/memory_file.h"
#include "core/base/subprocess.h"

namespace holdfast {

/// Far longer than anything takes, even on a busy machine: only a failing test waits it out.
inline constexpr Duration kPatience = std::chrono::seconds(60);

/// Returns once `holds`. Throws Error, which fails the test, after kPatience.
void await(std::string_view what, const std::function<bool()>& holds);

/// A command line that runs in the background, as if typed in `folder`: it may begin with
/// variables, and `holdfast` is this build's. Whatever it starts stays on loopback. The process is
/// ended with the object.
class Process {
 public:
  Process(std::string command, const std::filesystem::path& folder);

  const std::string& command() const { return command_; }
  pid_t pid() const { return process_.pid(); }
  void signal(int number) const { process_.signal(number); }
  bool is_running() { return !process_.wait_for(Duration{}); }
  /// Waits for the end, and returns the status as a shell would. Throws Error after kPatience.
  int exit_status();

  std::string output() const { return read_from_start(output_.descriptor()); }
  std::string errors() const { return read_from_start(errors_.descriptor()); }
  /// Waits for `text` on either.
  void await_text(std::string_view text) const;

 private:
  std::string command_;
  MemoryFile output_;
  MemoryFile errors_;
  Subprocess process_;
};

/// A file of /proc/PID; empty if the process is gone.
std::string proc_file(pid_t pid, std::string_view name);
/// False for a zombie too.
bool is_alive(pid_t pid);
pid_t parent_of(pid_t pid);
void await_frozen(pid_t pid);
/// Sends SIGSTOP, and waits until it has taken effect.
void freeze(pid_t pid);

}  // namespace holdfast
