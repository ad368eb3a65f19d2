#include "tests/support/traps.h"

#include <fcntl.h>
#include <sys/inotify.h>

#include "core/base/error.h"
#include "tests/support/process.h"

namespace holdfast {

Gate::Gate(std::filesystem::path file) : file_(std::move(file)) {
  std::filesystem::create_directories(file_.parent_path());
  lease_ = FileDescriptor(::open(file_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  // An arrival is announced by a signal, so choose one that is ignored.
  if (!lease_ || ::fcntl(lease_.get(), F_SETSIG, SIGURG) != 0 ||
      ::fcntl(lease_.get(), F_SETLEASE, F_WRLCK) != 0) {
    throw Error(with_errno("cannot take a lease on " + file_.string()));
  }
}

void Gate::await_arrival() const {
  await("a process to open " + file_.string(),
        [&] { return ::fcntl(lease_.get(), F_GETLEASE) != F_WRLCK; });
}

Tripwire::Tripwire(const std::filesystem::path& place, pid_t victim, int signal)
    : watch_(::inotify_init1(IN_CLOEXEC)) {
  const bool is_file = std::filesystem::is_regular_file(place);
  if (!is_file) std::filesystem::create_directories(place);
  const std::uint32_t event = is_file ? IN_OPEN : IN_CREATE;
  if (!watch_ || ::fcntl(watch_.get(), F_SETOWN, victim) != 0 ||
      ::fcntl(watch_.get(), F_SETSIG, signal) != 0 ||
      ::fcntl(watch_.get(), F_SETFL, O_ASYNC) != 0 ||
      ::inotify_add_watch(watch_.get(), place.c_str(), event | IN_ONESHOT) < 0) {
    throw Error(with_errno("cannot watch " + place.string()));
  }
}

}  // namespace holdfast
