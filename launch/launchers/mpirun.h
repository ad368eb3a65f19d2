#pragma once

#include <filesystem>
#include <optional>
#include <thread>

#include "core/net/doorbell.h"
#include "launch/launchers/launchers.h"
#include "launch/supervisor/host.h"

// What a rank can learn of the mpirun that started it, without MPI.

namespace holdfast {

/// True outside mpirun too.
bool is_first_rank();

/// How many ranks mpirun says that it has started; 0 if it does not say.
std::uint32_t ranks_started();

/// Where that mpirun is installed; empty if it is the system's own, or not known.
std::filesystem::path mpirun_prefix();

// Open MPI lets a rank initialize it once, yet a script may train several times, each time from a
// new process. So the first leaves a note in mpirun's temporary folder, and the later ones are
// numbered tasks.
void remember_place(const TaskNumber& place);
std::optional<TaskNumber> remembered_place();
/// This is a rank of mpirun, and has not used MPI yet.
bool can_start_mpi();

/// Whether standard output ends up on a terminal. mpirun gives every rank one, even when its own
/// output goes to a file.
bool has_terminal();

/// Undoes Open MPI's default binding, which would put all of a rank's roles on one core, by taking
/// the cores of the launcher itself. A binding that the user asked for stays.
void widen_default_binding();

/// While it lives, the end of mpirun is a SIGTERM to this rank. Once MPI is finalized nothing else
/// would tell it, and the job would go on unseen and keep its directory. Outside mpirun it does
/// nothing.
class LauncherWatch {
 public:
  LauncherWatch();
  LauncherWatch(const LauncherWatch&) = delete;
  LauncherWatch& operator=(const LauncherWatch&) = delete;
  LauncherWatch(LauncherWatch&&) = delete;
  LauncherWatch& operator=(LauncherWatch&&) = delete;
  ~LauncherWatch();

 private:
  FileDescriptor launcher_;
  Doorbell done_;
  std::jthread thread_;
};

}  // namespace holdfast
