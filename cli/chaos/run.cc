#include "cli/chaos/run.h"

#include <fmt/core.h>

#include <deque>
#include <fstream>

#include "core/base/awake_clock.h"
#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "launch/supervisor/joining.h"
#include "report/json.h"

namespace holdfast {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLookEvery = 10ms;
constexpr std::size_t kMostLinesShown = 20;

sigset_t stop_signals() {
  sigset_t signals{};
  ::sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM}) ::sigaddset(&signals, signal);
  return signals;
}

ChaosTasks launch(const RunPlan& plan) {
  const sigset_t signals = stop_signals();
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return {plan.command, plan.hosts, plan.output};
}

/// The job's own deadlines come first, and say more.
Duration hang_limit(const ClusterOptions& cluster) {
  return from_seconds(cluster.wait_seconds + (3 * cluster.timeout_seconds) + 10);
}

}  // namespace

ChaosRun::ChaosRun(RunPlan plan, Say say)
    : plan_(std::move(plan)),
      is_script_(!plan_.cluster),
      store_(plan_.model_dir),
      say_(std::move(say)),
      began_(awake_now()),
      looked_(began_),
      moved_(began_),
      lines_(began_ + kLineEvery),
      tasks_(launch(plan_)) {}

ChaosRun::~ChaosRun() {
  // The command may be a shell, which passes no signal on.
  for (std::size_t task = 0; is_script_ && task < tasks_.size(); ++task) {
    if (const std::optional<pid_t> pid = tasks_.pid_of(task)) ::kill(-*pid, SIGTERM);
  }
}

bool ChaosRun::watch() {
  const sigset_t signals = stop_signals();
  const timespec nap{.tv_sec = 0, .tv_nsec = kLookEvery.count()};
  if (const int signal = ::sigtimedwait(&signals, nullptr, &nap); signal > 0) {
    throw Interrupted(signal);
  }
  const Instant now = looked_ = awake_now();
  exit_status_ = tasks_.advance(has_result());
  if (exit_status_) return false;
  look();
  if (!is_in_job()) {
    moved_ = now;
    if (lines_.is_due(now)) {
      say_(fmt::format("{} run: the script is not training; its output is in {}", plan_.name,
                       plan_.output.string()));
    }
    return true;
  }

  const auto where = [&] { return fmt::format("step {}, {}", status_.step, status_.activity); };
  if (const Duration timeout = hang_limit(plan_.cluster.value()); now - moved_ > timeout) {
    throw Error(fmt::format("the {} run in {} hangs: nothing has moved for {} ({})", plan_.name,
                            store_.locate(""), to_string(timeout), where()));
  }
  if (lines_.is_due(now)) {
    say_(fmt::format("{} run: {:.0f}%, {}", plan_.name, 100 * status_.fraction_done, where()));
  }
  return true;
}

void ChaosRun::look() {
  Status status = read_status(store_, true).value();
  if (status.step != status_.step || status.activity != status_.activity) moved_ = looked_;
  status_ = std::move(status);
}

bool ChaosRun::is_in_job() {
  if (!is_script_) return true;
  if (!plan_.cluster && store_.size(kRecipeFile)) plan_.cluster = job_to_join(store_, {}).cluster;
  return plan_.cluster && !has_result();
}

bool ChaosRun::has_result() const { return store_.size(kResultFile).has_value(); }

std::vector<Recovery> ChaosRun::take_recoveries() {
  std::vector<Recovery> recoveries;
  std::ifstream events(store_.locate(kEventsFile));
  events.seekg(events_read_);
  // A line that ends with the file is still being written.
  for (std::string line; std::getline(events, line) && !events.eof();) {
    events_read_ += std::ssize(line) + 1;
    const Json event = Json::parse(line, nullptr, false);
    if (event.is_object() && event.value("event", "") == "recovery") {
      recoveries.push_back(event.get<Recovery>());
    }
  }
  return recoveries;
}

RunOutcome ChaosRun::outcome() {
  const int status = exit_status_.value();
  const std::optional<Result> result = read_result(store_);
  const bool is_finished = result && result->exit_status == kFinished;
  if (status == kFinished && is_finished) return {.took = looked_ - began_, .result = *result};

  if (is_script_) show_last_output();
  if (is_script_ && !store_.size(kEventsFile)) {
    throw InputError(fmt::format("the script ended with status {}, and started no job in {}{}",
                                 status, plan_.model_dir.string(),
                                 status == kFinished ? "" : ": " + exit_message()));
  }
  const std::string cause = result && !is_finished ? result->summary() : exit_message();
  if (status == kBadInput) throw InputError(cause);
  throw Error(fmt::format("the {} run ended with status {}: {}", plan_.name, status, cause));
}

// A traceback says more than its last line.
void ChaosRun::show_last_output() const {
  std::deque<std::string> lines;
  std::ifstream output(plan_.output);
  for (std::string line; std::getline(output, line);) {
    if (lines.size() == kMostLinesShown) lines.pop_front();
    lines.push_back(line);
  }
  for (const std::string& line : lines) say_("| " + line);
}

// Holdfast's own complaint if there is one, or else the first thing that mpirun said in a box.
std::string ChaosRun::exit_message() const {
  constexpr std::string_view kComplaint = "holdfast: ";
  std::string complaint;
  std::string boxed;
  std::string last;
  std::ifstream output(plan_.output);
  bool is_in_first_box = false;
  for (std::string line; std::getline(output, line);) {
    if (line.empty()) continue;
    if (line.starts_with("-----")) {
      is_in_first_box = boxed.empty();
    } else if (line.starts_with(kComplaint) && !line.starts_with("holdfast: warning")) {
      complaint = line.substr(kComplaint.size());
    } else if (is_in_first_box) {
      boxed += (boxed.empty() ? "" : " ") + line;
    } else {
      last = line;
    }
  }
  if (!complaint.empty()) return complaint;
  if (!boxed.empty()) return boxed;
  return last.empty() ? "it printed nothing" : last;
}

}  // namespace holdfast
