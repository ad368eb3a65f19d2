#include "core/base/subprocess.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <thread>

#include "core/base/awake_clock.h"
#include "core/base/error.h"
#include "core/base/file_descriptor.h"
#include "core/base/memory_file.h"
#include "core/base/text.h"

namespace holdfast {
namespace {

using namespace std::chrono_literals;

/// A process in an uninterruptible wait may outlive even SIGKILL.
constexpr Duration kTimeToDie = 3s;

/// A copy whose number is at least `least`. -1, with `errno` set, on failure.
int copy_descriptor(int descriptor, std::size_t least) {
  const int copy = ::fcntl(descriptor, F_DUPFD_CLOEXEC, static_cast<int>(least));
  if (copy < 0 && errno == EINVAL) errno = EMFILE;  // `least` itself is beyond the limit.
  return copy;
}

/// Runs between fork and exec, where only async-signal-safe calls may be made. Returns on failure.
void become(const Command& command, pid_t parent, std::span<char* const> argv,
            std::span<int> descriptors) {
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, command.orphan_signal);
  if (::getppid() != parent) return;
  sigset_t none{};
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);

  // Move the descriptors out of the way first, so that none is overwritten before it is copied.
  const int count = static_cast<int>(descriptors.size());
  for (int& descriptor : descriptors) {
    descriptor = copy_descriptor(descriptor, descriptors.size());
    if (descriptor < 0 && errno != EBADF) return;
  }
  for (int target = 0; target < count; ++target) {
    if (::dup2(descriptors[target], target) < 0) ::close(target);
  }
  ::close_range(count, ~0U, CLOSE_RANGE_CLOEXEC);
  ::execvp(command.program.c_str(), argv.data());
}

}  // namespace

Subprocess::Subprocess(const Command& command) : orphan_signal_(command.orphan_signal) {
  std::vector<std::string> arguments = command.arguments;
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  std::vector<int> descriptors = command.descriptors;

  const std::string failure = "cannot run " + command.program;
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw Error(with_errno(failure));
  const FileDescriptor reader(ends[0]);
  FileDescriptor writer(ends[1]);
  const int moved = copy_descriptor(writer.get(), descriptors.size());
  if (moved < 0) throw Error(with_errno(failure));
  writer = FileDescriptor(moved);

  const pid_t parent = ::getpid();
  pid_ = ::fork();
  if (pid_ < 0) {
    const char* const limits = errno == EAGAIN ? " (see ulimit -u, and any cgroup's pids.max)" : "";
    throw Error(with_errno(failure) + limits);
  }
  if (pid_ == 0) {
    become(command, parent, argv, descriptors);
    const int cause = errno;
    ::_exit(::write(writer.get(), &cause, sizeof cause) > 0 ? 1 : 2);
  }
  writer = {};
  int cause = 0;
  if (TEMP_FAILURE_RETRY(::read(reader.get(), &cause, sizeof cause)) > 0) {
    wait_for(kTimeToDie);
    errno = cause;
    throw Error(with_errno(failure));
  }
}

Subprocess::~Subprocess() {
  signal(orphan_signal_);
  if (wait_for(kTimeToDie) || orphan_signal_ == SIGKILL) return;
  signal(SIGKILL);
  wait_for(kTimeToDie);
}

void Subprocess::signal(int number) const {
  if (!status_) ::kill(pid_, number);
}

std::optional<int> Subprocess::wait_for(Duration timeout) {
  const Instant deadline = awake_now() + timeout;
  for (Duration nap = 250us; !status_; nap = std::min<Duration>(2 * nap, 10ms)) {
    if (int status = 0; ::waitpid(pid_, &status, WNOHANG) == pid_) {
      status_ = status;
    } else if (awake_now() >= deadline) {
      break;
    } else {
      std::this_thread::sleep_for(nap);
    }
  }
  return status_;
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

std::string output_of(Command command, std::string_view name, Duration timeout) {
  const FileDescriptor nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
  const MemoryFile output;
  command.descriptors = {nothing.get(), output.descriptor(), STDERR_FILENO};
  Subprocess child(command);
  const std::optional<int> status = child.wait_for(timeout);
  if (!status) {
    ::kill(-child.pid(), SIGKILL);
    throw Error(fmt::format("{} did not end within {}", name, to_string(timeout)));
  }
  if (WIFSIGNALED(*status)) {
    throw Error(fmt::format("{} was killed by signal {}", name, WTERMSIG(*status)));
  }
  if (*status != 0) {
    throw InputError(fmt::format("{} exited with status {}", name, WEXITSTATUS(*status)));
  }
  return read_from_start(output.descriptor());
}

}  // namespace holdfast
