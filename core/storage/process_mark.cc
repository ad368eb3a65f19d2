#include "core/storage/process_mark.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace holdfast {
namespace {

std::string first_line_of(const std::string& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

/// Is the same for processes whose pids mean the same, and ends with a space.
std::string pid_scope() {
  std::error_code unknown;
  const auto link = [&](const char* name) {
    return std::filesystem::read_symlink(name, unknown).string();
  };
  const std::string boot = first_line_of("/proc/sys/kernel/random/boot_id");
  if (boot.empty() || link("/proc/self") != std::to_string(::getpid())) return "";
  // Virtual machines that were restored from one snapshot share a boot id.
  return fmt::format("{} {} {} {} ", boot, first_line_of("/proc/sys/kernel/hostname"),
                     link("/proc/self/ns/pid"), link("/proc/self/ns/net"));
}

/// When the process began, in ticks; "ended" for a zombie, and empty if it cannot be seen.
std::string start_time_of(pid_t pid) {
  constexpr int kFieldsFromStateToStart = 19;
  const std::string stat = first_line_of(fmt::format("/proc/{}/stat", pid));
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string field;
  fields >> field;
  if (field == "Z" || field == "X") return "ended";
  for (int skipped = 0; skipped < kFieldsFromStateToStart; ++skipped) fields >> field;
  return field;
}

}  // namespace

std::string own_process_mark() {
  const std::string scope = pid_scope();
  return scope.empty() ? "" : fmt::format("{}{} {}", scope, ::getpid(), start_time_of(::getpid()));
}

std::optional<bool> is_marked_process_alive(std::string_view mark) {
  if (mark.empty()) return std::nullopt;
  const std::string scope = pid_scope();
  if (scope.empty() || !mark.starts_with(scope)) return std::nullopt;
  pid_t pid = 0;
  std::string began;
  std::istringstream(std::string(mark.substr(scope.size()))) >> pid >> began;
  if (const std::string found = start_time_of(pid); !found.empty()) return found == began;
  // /proc may hide other users' processes.
  return ::kill(pid, 0) != 0 && errno == ESRCH ? std::optional(false) : std::nullopt;
}

}  // namespace holdfast
