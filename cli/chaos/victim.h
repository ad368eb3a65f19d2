#pragma once

#include <sys/types.h>

#include <optional>

#include "core/base/file_descriptor.h"
#include "core/base/ids.h"

namespace holdfast {

/// A hold on one process, which unlike a pid never comes to mean another.
class Victim {
 public:
  /// Nothing unless `pid` is alive, descends from `ancestor` and is the replica `name`. The caller
  /// has not reaped `ancestor`, so that pid is still its own. Throws Error if the system gives no
  /// such holds.
  static std::optional<Victim> seize(pid_t pid, ReplicaName name, pid_t ancestor);

  pid_t pid() const { return pid_; }
  /// False if it has gone.
  bool signal(int number) const;
  bool is_alive() const;

 private:
  Victim(pid_t pid, FileDescriptor handle) : pid_(pid), handle_(std::move(handle)) {}

  pid_t pid_;
  FileDescriptor handle_;
};

}  // namespace holdfast
