#include "cli/command_output.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "core/base/error.h"
#include "core/base/text.h"

namespace holdfast {

bool CommandOutput::print(std::string_view text) {
  write(text);
  if (!failure_.empty()) throw Error(failure_);
  return is_open_;
}

void CommandOutput::finish() {
  // NFS tells of a full disk only when a descriptor is closed.
  const int copy = is_open_ ? ::dup(STDOUT_FILENO) : -1;
  if (copy >= 0 && ::close(copy) != 0 && errno != EINTR) give_up();
  if (!failure_.empty()) throw Error(failure_);
}

void CommandOutput::say(std::string_view line) {
  write(logs_as_json() ? json_log_line("INFO", line) : printable(line) + "\n");
}

void CommandOutput::write(std::string_view text) {
  while (is_open_ && !text.empty()) {
    const ssize_t count = ::write(STDOUT_FILENO, text.data(), text.size());
    if (count >= 0) {
      text.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno == EAGAIN) {
      // The parent has made the pipe non-blocking. Its reader may take any time, as a pager does.
      pollfd room{.fd = STDOUT_FILENO, .events = POLLOUT};
      ::poll(&room, 1, -1);
    } else if (errno != EINTR) {
      give_up();
    }
  }
}

void CommandOutput::give_up() {
  is_open_ = false;
  if (errno != EPIPE) failure_ = with_errno("cannot write to standard output");
}

}  // namespace holdfast
