// What a `main` calls, whether it is ours or the user's.

#include <fcntl.h>
#include <unistd.h>

#include <sys/resource.h>

#include <csignal>
#include <cstdlib>
#include <initializer_list>

#include "cli/command_line.h"
#include "core/base/error.h"
#include "core/base/exit_status.h"
#include "core/job/job_file.h"
#include "include/holdfast/holdfast.h"
#include "model/layers/custom_check.h"
#include "report/console.h"

namespace holdfast {

int api::run(int argc, const char* const* argv) {
  // A closed standard descriptor's number would go to the next file opened, and messages would end
  // up in that.
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(standard, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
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
  return run_command_line(argc, argv);
}

int api::check_gradients(std::string_view job_file) {
  StandardConsole console(false);
  try {
    const std::vector<GradientFinding> findings = check_custom_gradients(load_job(job_file));
    if (findings.empty()) throw InputError(std::string(job_file) + " has no custom layer or loss");
    int status = kFinished;
    for (const auto& [subject, fault] : findings) {
      if (fault.empty()) {
        console.say(subject + ": its gradients agree with finite differences");
      } else {
        console.complain(subject + ": " + fault);
        status = kFailed;
      }
    }
    return status;
  } catch (const InputError& error) {
    console.fail(error.what());
    return kBadInput;
  } catch (const std::exception& error) {
    console.fail(error.what());
    return kFailed;
  }
}

}  // namespace holdfast
