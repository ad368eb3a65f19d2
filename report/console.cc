#include "report/console.h"

#include <fmt/chrono.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>

#include "core/base/text.h"
#include "report/json.h"

namespace holdfast {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";
constexpr std::string_view kRed = "\x1b[1;31m";
constexpr std::string_view kYellow = "\x1b[1;33m";
constexpr std::string_view kPlain = "\x1b[0m";
constexpr std::string_view kWarning = "warning: ";

std::string_view variable(const char* name) {
  const char* value = ::secure_getenv(name);
  return value != nullptr ? value : "";
}

std::string utc_now() {
  const auto now = std::chrono::system_clock::now();
  const auto second = std::chrono::floor<std::chrono::seconds>(now);
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(second)),
                     (now - second) / std::chrono::milliseconds(1));
}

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

void set_log_format(const std::string& format, std::string_view origin) {
  if (format != "text" && format != "json") {
    throw InputError(fmt::format(R"({} must be text or json, not "{}")", origin, format));
  }
  ::setenv(kLogFormatVariable, format.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
}

bool logs_as_json() { return variable(kLogFormatVariable) == "json"; }

std::string json_log_line(std::string_view severity, std::string_view message) {
  if (message.starts_with(kWarning)) {
    severity = "WARNING";
    message.remove_prefix(kWarning.size());
  }
  return dump({{"time", utc_now()},
               {"severity", severity},
               {"message", printable(message)},
               {"pid", ::getpid()}},
              -1);
}

StandardConsole::StandardConsole(bool is_terminal)
    : is_json_(logs_as_json()),
      is_terminal_(is_terminal && !is_json_),
      has_colour_(::isatty(STDERR_FILENO) != 0 && variable("NO_COLOR").empty() &&
                  variable("TERM") != "dumb") {}

void StandardConsole::say(std::string_view line) {
  if (is_json_) return write_all(STDOUT_FILENO, json_log_line("INFO", line));
  write_all(STDOUT_FILENO, fmt::format("{}{}\n", is_terminal_ ? kEraseLine : "", printable(line)));
}

void StandardConsole::complain(std::string_view line) {
  write_error("NOTICE", line.starts_with(kWarning) ? kYellow : "", line);
}

void StandardConsole::fail(std::string_view cause) const { write_error("ERROR", kRed, cause); }

void StandardConsole::write_error(std::string_view severity, std::string_view colour,
                                  std::string_view line) const {
  if (is_json_) return write_all(STDERR_FILENO, json_log_line(severity, line));
  if (is_terminal_) write_all(STDOUT_FILENO, kEraseLine);
  if (!has_colour_) colour = "";
  write_all(STDERR_FILENO, fmt::format("{}holdfast:{} {}\n", colour, colour.empty() ? "" : kPlain,
                                       printable(line)));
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
