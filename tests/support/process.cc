#include "tests/support/process.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <fstream>
#include <sstream>
#include <thread>

#include "core/base/error.h"
#include "tests/support/sanitizers.h"

namespace holdfast {
namespace {

/// A sanitizer makes the programs many times slower, so every wait for them is longer.
constexpr int kSlowdown = kIsSanitized ? 8 : 1;

// The Open MPI settings are those of use_local_mpirun in scripts/common.sh. Each test has its own
// TMPDIR, because two mpiruns race to make and remove the folder that they would share.
constexpr std::string_view kPreamble = R"(
cd "$1" || exit 125
unset TF_CONFIG HOLDFAST_KEY
export PATH="$2:$PATH:/usr/sbin" TMPDIR="$1" HOLDFAST_HOST=127.0.0.1 TERM=xterm
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo PRTE_MCA_prte_if_include=lo
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp
exec </dev/null env )";

/// Several processes write to it at once.
int for_appending(const MemoryFile& file) {
  ::fcntl(file.descriptor(), F_SETFL, O_APPEND);
  return file.descriptor();
}

/// A killed mpirun would leave its ranks behind.
int signal_to_end(std::string_view command) {
  const auto has = [&](std::string_view word) { return command.find(word) != command.npos; };
  return has("mpirun") || has("--hostfile") ? SIGTERM : SIGKILL;
}

/// The letter of the state, or 'X' if the process is gone.
char state_of(pid_t pid) {
  const std::string stat = proc_file(pid, "stat");
  return stat.empty() ? 'X' : stat.at(stat.rfind(')') + 2);
}

}  // namespace

void await(std::string_view what, const std::function<bool()>& holds) {
  const Instant deadline = Instant::clock::now() + (kSlowdown * kPatience);
  while (!holds()) {
    if (Instant::clock::now() > deadline) throw Error(fmt::format("waited in vain for {}", what));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

Process::Process(std::string command, const std::filesystem::path& folder)
    : command_(std::move(command)),
      process_({.program = "/bin/sh",
                .arguments = {"sh", "-c", std::string(kPreamble) + command_, "sh", folder,
                              HOLDFAST_PROGRAM_FOLDER},
                .descriptors = {0, for_appending(output_), for_appending(errors_)},
                .orphan_signal = signal_to_end(command_)}) {}

int Process::exit_status() {
  const std::optional<int> status = process_.wait_for(kSlowdown * kPatience);
  if (!status) throw Error(fmt::format("waited in vain for the end of `{}`", command_));
  return shell_status(*status);
}

void Process::await_text(std::string_view text) const {
  await(fmt::format("`{}` to say \"{}\"", command_, text),
        [&] { return (output() + errors()).find(text) != std::string::npos; });
}

std::string proc_file(pid_t pid, std::string_view name) {
  std::ostringstream text;
  text << std::ifstream(fmt::format("/proc/{}/{}", pid, name)).rdbuf();
  return std::move(text).str();
}

bool is_alive(pid_t pid) {
  const char state = state_of(pid);
  return state != 'X' && state != 'Z';
}

pid_t parent_of(pid_t pid) {
  const std::string stat = proc_file(pid, "stat");
  return stat.empty() ? 0 : std::stoi(stat.substr(stat.rfind(')') + 4));
}

void await_frozen(pid_t pid) {
  await(fmt::format("process {} to freeze", pid), [&] { return state_of(pid) == 'T'; });
}

void freeze(pid_t pid) {
  ::kill(pid, SIGSTOP);
  await_frozen(pid);
}

}  // namespace holdfast
