#include "report/console.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/text.h"

namespace holdfast {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

void write_all(int file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = ::write(file, text.data(), text.size());
    if (written < 0 && errno != EINTR) return;  // A reader that went away must not end the job.
    text.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(written, 0)));
  }
}

std::size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

void StandardConsole::say(std::string_view line) {
  write_all(STDOUT_FILENO, fmt::format("{}{}\n", is_terminal_ ? kEraseLine : "", printable(line)));
}

void StandardConsole::complain(std::string_view line) {
  if (is_terminal_) write_all(STDOUT_FILENO, kEraseLine);
  write_all(STDERR_FILENO, fmt::format("holdfast: {}\n", printable(line)));
}

void StandardConsole::draw_bar(double fraction, std::string_view caption) {
  if (!is_terminal_) return;
  // A line that wrapped could not be erased, so the bar shrinks and then the caption is cut.
  const std::size_t width = terminal_width() - 1;
  const std::string text = fmt::format("{:3.0f}% {}", 100 * fraction, printable(caption));
  const std::size_t length = std::min<std::size_t>(width - std::min(width, text.size() + 3), 30);
  const auto filled =
      static_cast<std::size_t>(std::clamp(fraction, 0.0, 1.0) * static_cast<double>(length));
  const std::string bar =
      length < 5 ? "" : fmt::format("[{:<{}}] ", std::string(filled, '='), length);
  write_all(STDOUT_FILENO, fmt::format("{}{}", kEraseLine, (bar + text).substr(0, width)));
}

}  // namespace holdfast
