#include "cli/chaos/run.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <fstream>

#include "core/base/file_descriptor.h"
#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "launch/launchers/hostfile.h"
#include "launch/supervisor/host.h"
#include "report/json.h"

namespace holdfast {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLookEvery = 10ms;
constexpr std::string_view kOutputFile = "output.txt";

sigset_t stop_signals() {
  sigset_t signals{};
  ::sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM}) ::sigaddset(&signals, signal);
  return signals;
}

FileDescriptor open_file(const std::filesystem::path& path, int flags) {
  FileDescriptor file(::open(path.c_str(), flags | O_CLOEXEC, 0666));
  if (!file) throw Error(with_errno(path.string()));
  return file;
}

Subprocess launch(TrainOptions options, std::optional<std::uint32_t> ranks) {
  const sigset_t signals = stop_signals();
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  Command command{.program = std::string(kThisProgram), .arguments = {"holdfast"}};
  if (ranks) {
    options.cluster.workers.reset();
    command = {.program = "mpirun",
               .arguments = {"mpirun", "-np", std::to_string(*ranks),
                             std::filesystem::read_symlink(kThisProgram)},
               // A killed mpirun would leave its ranks behind.
               .orphan_signal = SIGTERM};
  }
  for (std::string& word : train_arguments(options)) command.arguments.push_back(std::move(word));
  const FileDescriptor input = open_file("/dev/null", O_RDONLY);
  const FileDescriptor output = open_file(std::filesystem::path(*options.model_dir) / kOutputFile,
                                          O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
  command.descriptors = {input.get(), output.get(), output.get()};
  return Subprocess(command);
}

}  // namespace

ChaosRun::ChaosRun(std::string name, const TrainOptions& options,
                   std::optional<std::uint32_t> ranks, Duration timeout, Say say)
    : name_(std::move(name)),
      store_(options.model_dir.value()),
      timeout_(timeout),
      say_(std::move(say)),
      began_(Instant::clock::now()),
      looked_(began_),
      moved_(began_),
      lines_(began_ + kLineEvery),
      launcher_(launch(options, ranks)) {}

bool ChaosRun::watch() {
  const sigset_t signals = stop_signals();
  const timespec nap{.tv_sec = 0, .tv_nsec = kLookEvery.count()};
  if (const int signal = ::sigtimedwait(&signals, nullptr, &nap); signal > 0) {
    throw Interrupted(signal);
  }
  const Instant now = Instant::clock::now();
  // Time that chaos itself spent suspended is not held against the run.
  if (now - std::exchange(looked_, now) > kLineEvery) moved_ = now;
  if (launcher_.wait_for(Duration{})) return false;
  look();

  const auto where = [&] { return fmt::format("step {}, {}", status_.step, status_.activity); };
  if (now - moved_ > timeout_) {
    throw Error(fmt::format("the {} run in {} hangs: nothing has moved for {} ({})", name_,
                            store_.locate(""), to_string(timeout_), where()));
  }
  if (lines_.is_due(now)) {
    say_(fmt::format("{} run: {:.0f}%, {}", name_, 100 * status_.fraction_done, where()));
  }
  return true;
}

void ChaosRun::look() {
  Status status = read_status(store_, true).value();
  if (status.step != status_.step || status.activity != status_.activity) moved_ = looked_;
  status_ = std::move(status);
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
  const int status = shell_status(launcher_.wait_for(Duration{}).value());
  const std::optional<Result> result = read_result(store_);
  const bool is_finished = result && result->exit_status == kFinished;
  if (status == kFinished && is_finished) return {.took = looked_ - began_, .result = *result};

  const std::string cause = result && !is_finished ? result->summary() : exit_message();
  if (status == kBadInput) throw InputError(cause);
  throw Error(fmt::format("the {} run ended with status {}: {}", name_, status, cause));
}

// Holdfast's own complaint if there is one, or else the first thing that mpirun said in a box.
std::string ChaosRun::exit_message() const {
  constexpr std::string_view kComplaint = "holdfast: ";
  std::string complaint;
  std::string boxed;
  std::string last;
  std::ifstream output(store_.locate(kOutputFile));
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
