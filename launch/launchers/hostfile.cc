#include "launch/launchers/hostfile.h"

#include <fmt/core.h>
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <fstream>

#include "core/base/subprocess.h"
#include "core/job/job_file.h"
#include "core/storage/file_names.h"
#include "launch/launchers/mpirun.h"
#include "launch/launchers/passed_variables.h"
#include "launch/launchers/remote_shell.h"
#include "launch/outages.h"
#include "launch/platforms/platform.h"
#include "launch/preflight.h"
#include "launch/stop_request.h"
#include "launch/supervisor/host.h"
#include "launch/supervisor/host_setup.h"

namespace holdfast {
namespace {

using namespace std::chrono_literals;

constexpr const char* kRefusalVariable = "HOLDFAST_REFUSAL_FILE";

std::string mpirun_version() {
  try {
    return output_of({.program = "mpirun", .arguments = {"mpirun", "--version"}},
                     "mpirun --version", 30s);
  } catch (const Error& error) {
    throw InputError(fmt::format("--hostfile needs Open MPI: {}", error.what()));
  }
}

Command mpirun_command(TrainOptions options, const std::filesystem::path& hostfile,
                       const std::string& refusal) {
  std::vector<std::string> words{"mpirun", "--hostfile", hostfile};
  const auto add = [&](const std::vector<std::string>& more) {
    words.insert(words.end(), more.begin(), more.end());
  };
  add(recovery_options(mpirun_version()));
  if (const auto ranks = std::exchange(options.cluster.workers, std::nullopt)) {
    add({"-np", std::to_string(*ranks)});
  }
  for (const std::string& name : variables_to_pass(::environ)) {
    if (is_secret_variable(name)) {
      interpose_remote_shell();
    } else {
      add({"-x", name});
    }
  }
  add({"-x", fmt::format("{}={}", kRefusalVariable, refusal)});
  // mpirun is in a process group of its own, and would be stopped for reading the terminal.
  add({"--stdin", "none", std::filesystem::read_symlink(kThisProgram)});
  add(train_arguments(options));
  return {.program = "mpirun", .arguments = std::move(words), .orphan_signal = SIGTERM};
}

struct Outcome {
  int mpirun_status = 0;
  int stop_signal = 0;
};

Outcome await_mpirun(const Command& command, Store& store) {
  sigset_t signals{};
  ::sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGUSR1}) ::sigaddset(&signals, signal);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  Subprocess mpirun(command);
  Outcome outcome;
  for (;;) {
    if (const std::optional<int> status = mpirun.wait_for(Duration{})) {
      outcome.mpirun_status = shell_status(*status);
      return outcome;
    }
    const timespec nap{.tv_sec = 0, .tv_nsec = Duration(200ms).count()};
    const int signal = ::sigtimedwait(&signals, nullptr, &nap);
    if (signal == SIGUSR1) mpirun.signal(SIGUSR1);
    if (signal == SIGINT && outcome.stop_signal != 0) mpirun.signal(SIGTERM);
    if (signal == SIGINT || signal == SIGTERM) outcome.stop_signal = signal;
    if (outcome.stop_signal != 0) request_stop(store);
  }
}

}  // namespace

End train_on_hosts(TrainOptions options, const std::filesystem::path& hostfile) {
  if (is_under_mpirun()) throw InputError("--hostfile calls mpirun itself; leave one of them out");
  options.model_dir = model_dir_of(options);
  if (!std::ifstream(hostfile)) throw InputError(with_errno("--hostfile " + hostfile.string()));
  if (options.job_file) load_job(*options.job_file, options.overrides);
  wait_out_outages(options, [&] { check_model_dir(*options.model_dir); });
  const std::unique_ptr<ModelDirectory> directory = open_model_directory(*options.model_dir);
  key_for(*directory);

  Store& store = *directory;
  const std::string refusal = fmt::format("{}/refused-{:x}", kControlFolder, random_token());
  const std::optional<std::string> stale_result = store.read_text(kResultFile);
  const Outcome outcome = await_mpirun(
      mpirun_command(options, hostfile, absolute_location(store.locate(refusal))), store);

  if (store.size(refusal)) {
    store.remove(refusal);
    return {.exit_status = kBadInput};
  }
  const int stopped = outcome.stop_signal == SIGINT ? kInterrupted : kStopped;
  const bool has_begun = store.read_text(kResultFile) != stale_result || store.size(kStatusFile);
  const std::optional<Result> result = read_result(store);
  const bool is_unchanged = store.read_text(kResultFile) == stale_result;
  if (outcome.mpirun_status == kStopped && is_unchanged) return {.exit_status = stopped};
  if (outcome.mpirun_status != 0 && outcome.stop_signal == 0 && is_unchanged &&
      (result || !has_begun)) {
    throw InputError(
        fmt::format("mpirun could not start the job on the hosts of {}: it ended with "
                    "status {}",
                    hostfile.string(), outcome.mpirun_status));
  }
  if (!result) {
    return {
        .exit_status = stopped,
        .line = "stopped: every rank that could lead was lost; the same command resumes the job"};
  }
  return {.exit_status = result->is_stopped() ? stopped : result->exit_status};
}

void note_refusal() {
  const std::optional<std::string> file = environment(kRefusalVariable);
  if (!file) return;
  const std::size_t slash = file->rfind('/');
  try {
    open_model_directory(file->substr(0, slash))
        ->write_text(file->substr(slash + 1), "refused\n", Durability::synced);
  } catch (const Error&) {
    return;  // The refusal itself has been printed.
  }
}

std::vector<std::string> recovery_options(std::string_view version) {
  const std::string_view first_line = version.substr(0, version.find('\n'));
  const bool is_open_mpi = first_line.find("Open") != std::string_view::npos;
  const std::string_view number = first_line.substr(first_line.rfind(' ') + 1);
  int major = 0;
  std::from_chars(number.data(), number.data() + number.size(), major);
  if (!is_open_mpi || major == 0) {
    throw InputError(
        fmt::format("--hostfile needs Open MPI; with MPICH or Intel MPI, run `mpiexec -f FILE "
                    "holdfast train ...` instead. `mpirun --version` says: {}",
                    first_line));
  }
  if (major < 5) return {"--enable-recovery"};
  return {"--runtime-options", "recoverable,error-nonzero-status=false"};
}

std::vector<std::string> train_arguments(const TrainOptions& options) {
  std::vector<std::string> words{"train"};
  // With "=", since mpirun takes a lone ":" for the start of another program.
  const auto add = [&](std::string_view flag, const auto& value) {
    words.push_back(fmt::format("{}={}", flag, value));
  };
  if (options.job_file) words.push_back(std::filesystem::absolute(*options.job_file));
  if (options.model_dir) add("--model-dir", *options.model_dir);
  for (const std::string& setting : options.overrides) add("--set", setting);
  if (options.cluster.workers) add("--workers", *options.cluster.workers);
  if (options.cluster.servers) add("--ps", *options.cluster.servers);
  if (options.cluster.role) add("--role", to_string(*options.cluster.role));
  if (options.from_step) add("--from-step", *options.from_step);
  if (options.listen) add("--listen", *options.listen);
  return words;
}

}  // namespace holdfast
