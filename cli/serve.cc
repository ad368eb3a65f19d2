#include <fmt/core.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "cli/commands.h"
#include "cli/data_option.h"
#include "core/base/exit_status.h"
#include "core/base/text.h"
#include "core/http/server.h"
#include "launch/supervisor/host.h"
#include "model/predict/trained_model.h"
#include "report/console.h"
#include "serve/errors.h"
#include "serve/responder_pool.h"
#include "serve/routes.h"
#include "serve/site.h"

namespace holdfast {
namespace {

/// Far more than `predict` holds, since a request cannot share its reads with the next.
constexpr std::uint64_t kHeldTableBytes = std::uint64_t{1} << 30U;

/// Keeps SIGTERM and SIGINT from this thread, and from those that it starts.
class StopSignals {
 public:
  StopSignals() {
    ::sigemptyset(&signals_);
    ::sigaddset(&signals_, SIGTERM);
    ::sigaddset(&signals_, SIGINT);
    ::pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    file_ = FileDescriptor(::signalfd(-1, &signals_, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!file_) throw Error(with_errno("cannot wait for signals"));
  }

  /// Readable once a signal has come.
  const FileDescriptor& file() const { return file_; }

  /// Takes the signals that have come. A further Ctrl-C ends the process at once, but SIGTERM does
  /// not: one stop often sends it twice, to the process and to its group.
  void allow_interrupt() {
    for (signalfd_siginfo taken{}; ::read(file_.get(), &taken, sizeof taken) > 0;) {
    }
    ::sigdelset(&signals_, SIGTERM);
    ::pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
  }

 private:
  sigset_t signals_{};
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
  if (!options.model_dir && std::filesystem::is_empty(site.model_dir, unreadable)) {
    throw InputError(fmt::format("{} is empty; it should hold model.json and model.safetensors",
                                 site.model_dir));
  }
  return site;
}

}  // namespace

int serve_command(const ServeOptions& options) {
  const Site site = site_for(options);
  const std::unique_ptr<ModelDirectory> directory = open_model_directory(site.model_dir);
  const TrainedModel model = open_model(*directory, options.weights, warn_aloud);

  // Before the signals are blocked, so that Ctrl-C ends a long load.
  LoadedWeights weights = load_weights(model, kHeldTableBytes);

  StopSignals signals;
  const std::size_t body_bytes = std::size_t{options.max_request_mb} << 20U;
  const std::size_t threads =
      options.threads.value_or(std::max(usable_cores() / model.job.train.threads, 1U));
  ResponderPool pool(model.job, std::move(weights), {body_bytes}, threads, warn_aloud);
  const ServerLimits limits{.connections = options.max_connections, .body_bytes = body_bytes};
  HttpServer server(site.address,
                    {.handler = make_routes(pool, {options.name, threads, options.max_request_mb}),
                     .limits = limits,
                     .wording = kServeWording,
                     .log = [](std::string_view line) { StandardConsole(false).complain(line); }});

  StandardConsole console(false);
  console.say(fmt::format("serving the {} weights, {}", options.weights, model.weights.origin()));
  console.say("the model reads " + pool.inputs().list());
  console.say(fmt::format("listening at http://{}", to_string(server.address())));
  server.run(signals.file());
  signals.allow_interrupt();
  console.say("stopping: finishing the requests that have begun");
  if (const std::size_t cut = server.drain(); cut > 0) {
    console.complain(fmt::format("warning: cut {} that had not finished after {}",
                                 counted(cut, "connection"), to_string(limits.drain)));
  }
  if (const std::string summary = summary_of_unknown_ids(pool.id_counts()); !summary.empty()) {
    console.say(summary);
  }
  return kFinished;
}

}  // namespace holdfast
