#include "cli/chaos/process_handle.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <string>
#include <vector>

#include "core/base/error.h"

namespace holdfast {
namespace {

/// More than any launcher puts between itself and a replica.
constexpr int kMostGenerations = 16;

/// 0 if it has gone.
pid_t parent_of(pid_t pid) {
  constexpr std::string_view kField = "PPid:";
  std::ifstream status(fmt::format("/proc/{}/status", pid));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(kField)) return std::stoi(line.substr(kField.size()));
  }
  return 0;
}

bool descends(pid_t pid, pid_t ancestor) {
  for (int generation = 0; generation < kMostGenerations && pid > 0; ++generation) {
    pid = parent_of(pid);
    if (pid == ancestor) return true;
  }
  return false;
}

// The pid of a replica on another host may be that of another part of the job on this one.
bool is_replica(pid_t pid, ReplicaName name) {
  std::ifstream command_line(fmt::format("/proc/{}/cmdline", pid));
  std::vector<std::string> words;
  for (std::string word; std::getline(command_line, word, '\0');) words.push_back(word);
  return words.size() >= 4 && words[1] == "replica" && words[2] == to_string(name.role) &&
         words[3] == std::to_string(name.index);
}

}  // namespace

std::optional<ProcessHandle> ProcessHandle::open(pid_t pid, ReplicaName name, pid_t ancestor) {
  if (pid <= 0) return std::nullopt;
  FileDescriptor handle(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  // EINVAL and ENOENT mean that the pid is now a thread's.
  if (!handle && (errno == ESRCH || errno == EINVAL || errno == ENOENT)) return std::nullopt;
  if (!handle) throw Error(with_errno("chaos needs pidfd_open (Linux 5.3)"));

  // If the process is still alive after these checks of its pid, they were about it.
  ProcessHandle process(pid, std::move(handle));
  if (!descends(pid, ancestor) || !is_replica(pid, name) || !process.is_alive())
    return std::nullopt;
  return process;
}

bool ProcessHandle::signal(int number) const {
  return ::syscall(SYS_pidfd_send_signal, handle_.get(), number, nullptr, 0) == 0;
}

bool ProcessHandle::is_alive() const {
  pollfd exit{.fd = handle_.get(), .events = POLLIN};
  return ::poll(&exit, 1, 0) == 0;
}

}  // namespace holdfast
