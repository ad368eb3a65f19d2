#pragma once

#include <sys/types.h>

#include <filesystem>

#include "core/base/file_descriptor.h"

// Ways to catch a job at an exact point, with the kernel's help and none from the program.

namespace holdfast {

/// Blocks whoever opens a file, until the gate is opened or destroyed. It is a lease, which the
/// kernel breaks after 45 s.
class Gate {
 public:
  /// Makes the file if it is missing. Nobody may have it open. Throws Error.
  explicit Gate(std::filesystem::path file);

  /// Returns once a process is blocked.
  void await_arrival() const;
  void open() { lease_ = {}; }

 private:
  std::filesystem::path file_;
  FileDescriptor lease_;
};

/// Has the kernel signal a process at the very moment that a file is first opened, or that
/// something is first created in a folder.
class Tripwire {
 public:
  /// A missing `place` is made, as a folder. Throws Error.
  Tripwire(const std::filesystem::path& place, pid_t victim, int signal);

 private:
  FileDescriptor watch_;
};

}  // namespace holdfast
