#include "cli/chaos/process_handle.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <string>
#include <vector>

#include <cstdlib>
#include <filesystem>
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

std::vector<std::string> words_in(pid_t pid, std::string_view file, char separator) {
  std::ifstream in(fmt::format("/proc/{}/{}", pid, file));
  std::vector<std::string> words;
  for (std::string word; std::getline(in, word, separator);) words.push_back(word);
  return words;
}

/// It shows the script's command line, as its supervisor does, and has only renamed itself.
bool is_fork_of_script(pid_t pid) {
  return words_in(pid, "comm", '\n') == std::vector<std::string>{"holdfast"} &&
         words_in(pid, "cmdline", '\0') == words_in(parent_of(pid), "cmdline", '\0');
}

// The pid of a replica on another host may be that of another part of the job on this one.
bool is_replica(pid_t pid, ReplicaName name) {
  const std::vector<std::string> words = words_in(pid, "cmdline", '\0');
  if (words.size() >= 4 && words[1] == "replica") {
    return words[2] == to_string(name.role) && words[3] == std::to_string(name.index);
  }
  return (name.role == Role::worker || name.role == Role::evaluator) && is_fork_of_script(pid);
}

}  // namespace

std::optional<ProcessHandle> ProcessHandle::open_any(pid_t pid) {
  if (pid <= 0) return std::nullopt;
  FileDescriptor handle(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  // EINVAL and ENOENT mean that the pid is now a thread's.
  if (!handle && (errno == ESRCH || errno == EINVAL || errno == ENOENT)) return std::nullopt;
  if (!handle) throw Error(with_errno("chaos needs pidfd_open (Linux 5.3)"));

  return ProcessHandle(pid, std::move(handle));
}

// If a process is still alive after the checks of its pid, they were about it.
std::optional<ProcessHandle> ProcessHandle::open(pid_t pid, ReplicaName name, pid_t ancestor) {
  std::optional<ProcessHandle> process = open_any(pid);
  if (!process || !descends(pid, ancestor) || !is_replica(pid, name) || !process->is_alive())
    return std::nullopt;
  return process;
}

std::optional<ProcessHandle> ProcessHandle::parent() const {
  std::optional<ProcessHandle> found = open_any(parent_of(pid_));
  if (!found || parent_of(pid_) != found->pid_ || !is_alive()) return std::nullopt;
  return found;
}

std::vector<ProcessHandle> ProcessHandle::children() const {
  std::vector<ProcessHandle> found;
  std::error_code ignored;
  for (const std::filesystem::path& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const pid_t pid = std::atoi(entry.filename().c_str());
    if (pid <= 0 || parent_of(pid) != pid_) continue;
    std::optional<ProcessHandle> child = open_any(pid);
    if (child && parent_of(pid) == pid_ && is_alive()) found.push_back(std::move(*child));
  }
  return found;
}

bool ProcessHandle::signal(int number) const {
  return ::syscall(SYS_pidfd_send_signal, handle_.get(), number, nullptr, 0) == 0;
}

bool ProcessHandle::is_alive() const {
  pollfd exit{.fd = handle_.get(), .events = POLLIN};
  return ::poll(&exit, 1, 0) == 0;
}

}  // namespace holdfast
