#include "launch/launchers/mpirun.h"

#include <fmt/core.h>
#include <poll.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <charconv>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "core/base/thread.h"
#include "launch/supervisor/host.h"

namespace holdfast {
namespace {

std::vector<std::string> proc_entries(pid_t pid, std::string_view file, char separator) {
  std::ifstream in(fmt::format("/proc/{}/{}", pid, file));
  std::vector<std::string> entries;
  for (std::string entry; std::getline(in, entry, separator);) entries.push_back(entry);
  return entries;
}

std::optional<std::string> entry_after(const std::vector<std::string>& entries,
                                       std::string_view prefix) {
  for (const std::string& entry : entries) {
    if (entry.starts_with(prefix)) return entry.substr(prefix.size());
  }
  return std::nullopt;
}

/// mpirun, or its daemon on another host: the nearest ancestor that is not part of the rank, as a
/// wrapper script is.
pid_t launcher() {
  pid_t pid = ::getppid();
  while (entry_after(proc_entries(pid, "environ", '\0'), std::string(kRankVariable) + "=")) {
    const std::optional<std::string> parent =
        entry_after(proc_entries(pid, "status", '\n'), "PPid:");
    if (!parent) break;
    pid = std::stoi(*parent);
  }
  return pid;
}

bool asks_for_binding(std::string word) {
  boost::to_lower(word);
  constexpr std::array kSigns{"-bind-to", "-cpu-set", "-cpu-list", "-cpus-per-",
                              "rankfile", ":pe=",     "pe-list=",  "binding_policy"};
  return std::ranges::any_of(kSigns,
                             [&](const char* sign) { return word.find(sign) != word.npos; });
}

// Open MPI 4 passes its options on as variables. Version 5 shows them only in its command line.
bool user_chose_binding(pid_t launcher) {
  for (const char* name :
       {"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_hwloc_base_cpu_list",
        "OMPI_MCA_hwloc_base_cpu_set", "OMPI_MCA_rmaps_rank_file_path", "OMPI_MCA_orte_rankfile",
        "OMPI_MCA_rmaps_base_cpus_per_rank", "PRTE_MCA_hwloc_default_binding_policy"}) {
    if (environment(name)) return true;
  }
  return asks_for_binding(environment("OMPI_MCA_rmaps_base_mapping_policy").value_or("")) ||
         std::ranges::any_of(proc_entries(launcher, "cmdline", '\0'), asks_for_binding);
}

/// Empty if mpirun has no folder, which it would remove when it ends.
std::string place_file() {
  const std::optional<std::string> folder = environment("PMIX_SERVER_TMPDIR");
  const std::optional<std::string> job = environment("PMIX_NAMESPACE");
  if (!folder || !job) return {};
  return fmt::format("{}/holdfast.{}.{}", *folder, *job, environment(kRankVariable).value_or(""));
}

}  // namespace

bool is_first_rank() { return !is_under_mpirun() || environment(kRankVariable) == "0"; }

std::uint32_t ranks_started() {
  const std::string text = environment("OMPI_COMM_WORLD_SIZE").value_or("");
  std::uint32_t ranks = 0;
  std::from_chars(text.data(), text.data() + text.size(), ranks);
  return ranks;
}

std::filesystem::path mpirun_prefix() {
  std::error_code unreadable;
  const std::filesystem::path prefix =
      std::filesystem::read_symlink(fmt::format("/proc/{}/exe", launcher()), unreadable)
          .parent_path()
          .parent_path();
  return prefix == "/usr" ? std::filesystem::path() : prefix;
}

void remember_place(const TaskNumber& place) {
  std::ofstream(place_file()) << fmt::format("{} {} {} {} {:d}\n", place.task, place.tasks,
                                             place.host, place.hosts, place.is_first_on_host);
}

std::optional<TaskNumber> remembered_place() {
  TaskNumber place;
  std::ifstream note(place_file());
  note >> place.task >> place.tasks >> place.host >> place.hosts >> place.is_first_on_host;
  return note ? std::optional(place) : std::nullopt;
}

bool can_start_mpi() { return is_under_mpirun() && !remembered_place(); }

bool has_terminal() {
  if (::isatty(STDOUT_FILENO) == 0 || environment("TERM") == "dumb") return false;
  if (!is_under_mpirun()) return true;
  std::error_code unreadable;
  const std::string output =
      std::filesystem::read_symlink(fmt::format("/proc/{}/fd/1", launcher()), unreadable);
  return output.starts_with("/dev/pts/") || output.starts_with("/dev/tty");
}

void widen_default_binding() {
  if (!is_under_mpirun()) return;
  const pid_t pid = launcher();
  cpu_set_t allocation{};
  if (!user_chose_binding(pid) && ::sched_getaffinity(pid, sizeof allocation, &allocation) == 0) {
    ::sched_setaffinity(0, sizeof allocation, &allocation);
  }
}

// Not PR_SET_PDEATHSIG: mpirun starts many ranks from threads that end soon after.
LauncherWatch::LauncherWatch() {
  if (!is_under_mpirun()) return;
  launcher_ = FileDescriptor(static_cast<int>(::syscall(SYS_pidfd_open, launcher(), 0)));
  if (!launcher_) return;
  thread_ = start_thread("launcher-watch", [this] {
    std::array ends{pollfd{.fd = launcher_.get(), .events = POLLIN},
                    pollfd{.fd = done_.file().get(), .events = POLLIN}};
    TEMP_FAILURE_RETRY(::poll(ends.data(), ends.size(), -1));
    if (ends.front().revents != 0) ::kill(::getpid(), SIGTERM);
  });
}

LauncherWatch::~LauncherWatch() { done_.ring(); }

}  // namespace holdfast
