#include "core/base/process_setup.h"

#include <fcntl.h>
#include <unistd.h>

#include <sys/resource.h>

#include <csignal>
#include <cstdlib>
#include <initializer_list>

#include "core/base/exit_status.h"

namespace holdfast {

void set_up_process() {
  // A closed standard descriptor's number would go to the next file opened, and messages would end
  // up in that. A closed standard output still cannot be written.
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(standard, F_GETFD) < 0)
      ::open("/dev/null", standard == STDERR_FILENO ? O_WRONLY : O_RDONLY);
  }
  // Children inherit these. A closed pipe, a file size limit, a terminal that wants no background
  // writers and a request for a checkpoint that comes too early are no reasons to die.
  for (const int signal : {SIGPIPE, SIGXFSZ, SIGTTOU, SIGUSR1}) {
    static_cast<void>(std::signal(signal, SIG_IGN));
  }
  // If a parent left it ignored, the kernel would discard how children died.
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  // A container's first process is spared every signal that it has no handler for, so one that came
  // before the supervisor's handlers are there would be lost.
  if (::getpid() == 1) {
    static_cast<void>(std::signal(SIGTERM, [](int) { std::_Exit(kStopped); }));
    static_cast<void>(std::signal(SIGINT, [](int) { std::_Exit(kInterrupted); }));
  }
  // A server has a few descriptors for each worker, and the usual soft limit is 1,024.
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
}

}  // namespace holdfast
