#include "storage/cloud/shell_output.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "storage/file.h"

namespace holdfast {
namespace {

/// In a process group of its own, so that all that it starts can be ended. Returns an `errno`.
int spawn_shell(std::string command, int output, pid_t& pid) {
  posix_spawn_file_actions_t actions{};
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawnattr_t attributes{};
  ::posix_spawnattr_init(&attributes);
  sigset_t none{};
  ::sigemptyset(&none);
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

  std::string shell = "/bin/sh";
  std::string flag = "-c";
  const std::array<char*, 4> arguments{shell.data(), flag.data(), command.data(), nullptr};
  const int error =
      ::posix_spawn(&pid, shell.c_str(), &actions, &attributes, arguments.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

std::string shell_output(const std::string& command, const std::string& name, Duration patience) {
  FileDescriptor output(::memfd_create("output", MFD_CLOEXEC));
  pid_t pid = 0;
  if (output) errno = spawn_shell(command, output.get(), pid);
  if (errno != 0) throw Error(with_errno("cannot run " + name));

  const Instant deadline = Instant::clock::now() + patience;
  int status = 0;
  while (::waitpid(pid, &status, WNOHANG) == 0) {
    if (Instant::clock::now() > deadline) {
      ::kill(-pid, SIGKILL);
      ::waitpid(pid, &status, 0);
      throw Error(fmt::format("{} did not end within {}", name, to_string(patience)));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  if (WIFSIGNALED(status)) {
    throw Error(fmt::format("{} was killed by signal {}", name, WTERMSIG(status)));
  }
  if (status != 0) {
    throw InputError(fmt::format("{} exited with status {}", name, WEXITSTATUS(status)));
  }
  return File(std::move(output), name).read_text();
}

}  // namespace holdfast
