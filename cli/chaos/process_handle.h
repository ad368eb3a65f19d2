#pragma once

#include <sys/types.h>

#include <optional>

#include <vector>
#include "core/base/file_descriptor.h"
#include "core/base/ids.h"

namespace holdfast {

/// A pidfd: unlike a pid, it never comes to mean another process.
class ProcessHandle {
 public:
  /// Nothing unless `pid` is alive, descends from `ancestor` and is the replica `name`. The caller
  /// has not reaped `ancestor`, so that pid is still its own. Throws Error if the system has no
  /// pidfds.
  static std::optional<ProcessHandle> open(pid_t pid, ReplicaName name, pid_t ancestor);

  /// Nothing if either has gone.
  std::optional<ProcessHandle> parent() const;
  std::vector<ProcessHandle> children() const;

  pid_t pid() const { return pid_; }
  /// False if the process has gone.
  bool signal(int number) const;
  bool is_alive() const;

 private:
  ProcessHandle(pid_t pid, FileDescriptor handle) : pid_(pid), handle_(std::move(handle)) {}

  static std::optional<ProcessHandle> open_any(pid_t pid);

  pid_t pid_;
  FileDescriptor handle_;
};

}  // namespace holdfast
