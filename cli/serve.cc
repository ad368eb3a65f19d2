#include <fmt/core.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "cli/commands.h"
#include "cli/data_option.h"
#include "core/base/exit_status.h"
#include "core/base/text.h"
#include "core/http/server.h"
#include "launch/supervisor/host.h"
#include "launch/supervisor/host_memory.h"
#include "report/console.h"
#include "serve/errors.h"
#include "serve/model_updater.h"
#include "serve/routes.h"
#include "serve/site.h"

namespace holdfast {
namespace {

/// An updater that is idle stops within this time.
constexpr Duration kUpdaterStops = std::chrono::seconds(1);

/// Keeps signals from this thread, and from those that it starts: SIGHUP at once, and SIGTERM and
/// SIGINT when it is told to.
class ServerSignals {
 public:
  ServerSignals() {
    mask({SIGHUP}, SIG_BLOCK);
    const sigset_t all = set_of({SIGHUP, SIGTERM, SIGINT});
    file_ = FileDescriptor(::signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!file_) throw Error(with_errno("cannot wait for signals"));
  }

  static void hold_stops() { mask({SIGTERM, SIGINT}, SIG_BLOCK); }
  /// A further Ctrl-C ends the process at once, but SIGTERM does not: one stop often sends it
  /// twice, to the process and to its group.
  static void allow_interrupt() { mask({SIGINT}, SIG_UNBLOCK); }

  /// Readable once a signal has come.
  const FileDescriptor& file() const { return file_; }

  /// Takes the signals that have come. True if they ask for more than a reload.
  bool take_stop() const {
    bool is_stop = false;
    for (signalfd_siginfo taken{}; ::read(file_.get(), &taken, sizeof taken) > 0;) {
      is_stop = is_stop || taken.ssi_signo != SIGHUP;
    }
    return is_stop;
  }

 private:
  static sigset_t set_of(std::initializer_list<int> numbers) {
    sigset_t signals{};
    ::sigemptyset(&signals);
    for (const int number : numbers) ::sigaddset(&signals, number);
    return signals;
  }
  static void mask(std::initializer_list<int> numbers, int how) {
    const sigset_t signals = set_of(numbers);
    ::pthread_sigmask(how, &signals, nullptr);
  }

  FileDescriptor file_;
};

Site site_for(const ServeOptions& options) {
  if (options.name &&
      (options.name->empty() || options.name->find_first_of("/:") != std::string::npos)) {
    throw InputError("--name is part of a URL: it cannot be empty, or hold / or :");
  }
  Site site = choose_site({options.model_dir, options.host, options.port}, environment);
  std::error_code unreadable;
  if (!options.model_dir && !std::filesystem::is_directory(site.model_dir, unreadable)) {
    throw InputError(
        fmt::format("name a model directory, as in `holdfast serve out`; without one "
                    "it is SageMaker's {}, which does not exist",
                    site.model_dir));
  }
  if (!options.model_dir && !options.follow &&
      std::filesystem::is_empty(site.model_dir, unreadable)) {
    throw InputError(fmt::format("{} is empty; it should hold model.json and model.safetensors",
                                 site.model_dir));
  }
  if (std::filesystem::is_regular_file(site.model_dir, unreadable)) {
    throw InputError(fmt::format("{} is not a model directory: it is a file", site.model_dir));
  }
  return site;
}

void say_aloud(std::string_view line) { StandardConsole(false).say(line); }

LoaderSettings loader_settings(const ServeOptions& options, std::size_t body_bytes) {
  if (options.follow && options.weights != "final" && options.weights != "best") {
    throw InputError(fmt::format(
        "--follow takes the newest weights, or with --weights best the best; it cannot follow {}",
        printable(options.weights)));
  }
  return {.weights = options.weights,
          .layers = options.layers,
          .follows = options.follow,
          .limits = {body_bytes},
          .threads =
              [wanted = options.threads](const Job& job) {
                return wanted.value_or(std::max(usable_cores() / job.train.threads, 1U));
              },
          .memory_to_spare = memory_to_spare,
          .warn = warn_aloud};
}

void announce(const ServedModel& model, const Address& address) {
  say_aloud(fmt::format("serving version {}, read from {}", model.version, model.origin));
  say_aloud("the model reads " + model.inputs().list());
  say_aloud(fmt::format("listening at http://{}", to_string(address)));
}

}  // namespace

int serve_command(const ServeOptions& options) {
  const ServerSignals signals;
  const Site site = site_for(options);
  const std::unique_ptr<ModelDirectory> directory = open_model_directory(site.model_dir);
  const std::size_t body_bytes = std::size_t{options.max_request_mb} << 20U;
  ResponderPool pool(warn_aloud);
  ModelUpdater updater(*directory, loader_settings(options, body_bytes), pool, say_aloud);
  // Before the stops are held, so that Ctrl-C ends a long load.
  updater.load_first();

  ServerSignals::hold_stops();
  const ServerLimits limits{.connections = options.max_connections, .body_bytes = body_bytes};
  HttpServer server(site.address,
                    {.handler = make_routes(pool, updater, {options.name, options.max_request_mb}),
                     .limits = limits,
                     .wording = kServeWording,
                     .log = [](std::string_view line) { StandardConsole(false).complain(line); }});

  StandardConsole console(false);
  const auto on_first = [&pool, address = server.address()] { announce(*pool.model(), address); };
  if (pool.model()) {
    on_first();
  } else {
    console.say(fmt::format("waiting for the first {} in {}; until then, http://{} answers 503",
                            options.weights == "best" ? "best model" : "checkpoint or export",
                            directory->locate(""), to_string(server.address())));
  }
  updater.start(on_first);
  for (server.run(signals.file()); !signals.take_stop(); server.run(signals.file()))
    updater.reload();

  ServerSignals::allow_interrupt();
  updater.stop({});
  console.say("stopping: finishing the requests that have begun");
  if (const std::size_t cut = server.drain(); cut > 0) {
    console.complain(fmt::format("warning: cut {} that had not finished after {}",
                                 counted(cut, "connection"), to_string(limits.drain)));
  }
  if (const std::string summary = summary_of_unknown_ids(pool.id_counts()); !summary.empty()) {
    console.say(summary);
  }
  // A load may take minutes, or wait for a bucket, and it leaves nothing behind.
  if (!updater.stop(kUpdaterStops)) std::_Exit(kFinished);
  return kFinished;
}

}  // namespace holdfast
