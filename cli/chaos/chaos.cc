#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "cli/chaos/fault_injector.h"
#include "cli/commands.h"
#include "core/base/text.h"
#include "core/job/job_file.h"
#include "core/storage/file_names.h"
#include "core/storage/url.h"
#include "launch/devices.h"
#include "launch/gpu_defaults.h"
#include "launch/launchers/mpirun.h"
#include "launch/launchers/strategy_choice.h"
#include "launch/supervisor/host.h"

namespace holdfast {
namespace {

namespace fs = std::filesystem;

/// Deaths in quick succession would otherwise be taken for a crash loop.
constexpr std::string_view kEndlessRestarts = "cluster.max_restarts=1000000000";
constexpr std::uint64_t kBytesAtOnce = std::uint64_t{1} << 20U;

InputError in_the_way(const fs::path& folder) {
  return InputError{
      fmt::format("{} exists, and chaos overwrites nothing; remove it, or use another --model-dir",
                  folder.string())};
}

void make_new_folder(const fs::path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) return;
  if (!error) throw in_the_way(folder);
  throw InputError(fmt::format("cannot make {}: {}", folder.string(), error.message()));
}

bool have_same_weights(const Store& one, const Store& other) {
  const std::optional<std::uint64_t> size = one.size(kWeightsFile);
  if (!size || size != other.size(kWeightsFile)) return false;
  for (std::uint64_t offset = 0; offset < *size; offset += kBytesAtOnce) {
    std::vector<std::byte> ones(std::min(kBytesAtOnce, *size - offset));
    std::vector<std::byte> others(ones.size());
    one.read(kWeightsFile, offset, ones);
    other.read(kWeightsFile, offset, others);
    if (ones != others) return false;
  }
  return true;
}

/// A calm run, a disturbed one, and their comparison.
class Experiment {
 public:
  /// Throws InputError.
  Experiment(const ChaosOptions& options, ChaosReport& report, Say say)
      : options_(options),
        job_(load_job(options.train.job_file.value(), options.train.overrides)),
        calm_(fs::path(options.train.model_dir.value()) / "calm"),
        disturbed_(fs::path(options.train.model_dir.value()) / "disturbed"),
        report_(report),
        say_(std::move(say)) {
    if (options.train.model_dir->empty()) throw InputError("--model-dir is empty");
    if (is_url(*options.train.model_dir)) throw InputError("chaos needs a --model-dir on disk");
    if (is_under_mpirun()) throw InputError("chaos calls mpirun itself: give it --mpirun instead");
    for (const char* variable : {"TF_CONFIG", "CLUSTER_SPEC"}) {
      if (!environment(variable)) continue;
      throw InputError(fmt::format("chaos starts its own cluster: unset {}", variable));
    }
    if (std::error_code error; fs::exists(disturbed_, error)) throw in_the_way(disturbed_);
    ClusterFlags flags = options.train.cluster;
    suit_local_gpus(job_, flags, static_cast<std::uint32_t>(gpus_for(job_).gpus.size()), {});
    settle_strategy(job_, options.train.cluster.servers, false);
    if (options.under_mpirun) ranks_ = local_cluster(job_, flags, usable_cores(), "").workers;
    if (!needs_servers(job_)) std::erase(report_.fault_options.roles, Role::ps);
    if (report_.fault_options.roles.empty())
      throw InputError("--roles names only ps, and this all-reduce job has no server");
  }

  /// Throws Error unless the job kept its promises.
  void run() {
    run_calmly();
    run_disturbed();
    say_(fmt::format("goodput {:.1f}%: {} calm, {} disturbed", 100 * report_.goodput().value(),
                     to_string(report_.calm->took), to_string(report_.disturbed->took)));
    if (report_.faults.empty()) {
      throw Error(
          "no fault landed before training ended, so nothing was shown; make the job longer, as "
          "with --set train.epochs=N" +
          std::string(options_.fault_options.every ? ", or --every shorter" : ""));
    }
    const std::string finding = job_.train.mode == Mode::sync ? compare_bytes() : compare_counts();
    say_(fmt::format("passed: after {}, {}", counted(report_.faults.size(), "fault"), finding));
  }

 private:
  ChaosRun start(const fs::path& folder, std::vector<std::string> more_overrides) const {
    TrainOptions train = options_.train;
    train.model_dir = folder;
    train.overrides.insert(train.overrides.end(), more_overrides.begin(), more_overrides.end());
    // The job's own deadlines come first, and say more.
    const double timeout = job_.cluster.wait_seconds + (3 * job_.cluster.timeout_seconds) + 10;
    return {folder.filename(), train, ranks_, from_seconds(timeout), say_};
  }

  void run_calmly() {
    make_new_folder(calm_);
    say_("calm run, in " + calm_.string());
    try {
      ChaosRun run = start(calm_, {});
      while (run.watch()) {
      }
      report_.calm = run.outcome();
    } catch (const Error&) {
      // The directory was made just now and holds no job, yet would be in the way of a corrected
      // command.
      if (std::error_code error; !fs::exists(calm_ / kEventsFile, error) && !error) {
        fs::remove_all(calm_, error);
      }
      throw;
    }
    say_("calm run " + report_.calm->result.summary());
    for (const Recovery& recovery : report_.calm->result.recoveries) say_(describe_other(recovery));
  }

  void run_disturbed() {
    make_new_folder(disturbed_);
    say_(fmt::format("disturbed run with seed {}, in {}", options_.fault_options.seed,
                     disturbed_.string()));
    const Step steps = report_.calm->result.steps;
    ChaosRun run = start(disturbed_, {std::string(kEndlessRestarts)});
    FaultInjector injector(
        run, {report_.fault_options, steps, from_seconds(job_.cluster.timeout_seconds)}, steps,
        report_, say_);
    while (run.watch()) injector.advance();
    injector.finish();
    report_.disturbed = run.outcome();
    say_("disturbed run " + report_.disturbed->result.summary());
    if (const auto planned = options_.fault_options.limit(); planned > report_.faults.size()) {
      say_(fmt::format("training ended when {} of {} had landed", report_.faults.size(),
                       counted(*planned, "fault")));
    }
  }

  std::string compare_bytes() {
    report_.same_bytes = have_same_weights(LocalStore(calm_), LocalStore(disturbed_));
    if (!*report_.same_bytes) {
      throw Error(fmt::format("the weights differ: {} and {}", (calm_ / kWeightsFile).string(),
                              (disturbed_ / kWeightsFile).string()));
    }
    compare_counts();
    return "the weights are the same bytes";
  }

  std::string compare_counts() const {
    const Result& calm = report_.calm->result;
    const Result& disturbed = report_.disturbed->result;
    // Which lanes' short last batches come before train.max_steps is a matter of timing.
    const bool are_examples_fixed =
        job_.train.mode == Mode::sync || calm.steps != job_.train.max_steps;
    if (calm.steps != disturbed.steps ||
        (are_examples_fixed && calm.examples != disturbed.examples)) {
      throw Error(fmt::format(
          "the counts differ: {} steps and {} examples calm, {} steps and {} examples disturbed",
          calm.steps, calm.examples, disturbed.steps, disturbed.examples));
    }
    return fmt::format("both runs counted {}{}; an async job does not promise the same bytes",
                       counted(calm.steps, "step"),
                       are_examples_fixed ? " and " + counted(calm.examples, "example") : "");
  }

  const ChaosOptions& options_;
  Job job_;
  /// Set if it runs under mpirun.
  std::optional<std::uint32_t> ranks_;
  fs::path calm_;
  fs::path disturbed_;
  ChaosReport& report_;
  Say say_;
};

}  // namespace

int chaos_command(const ChaosOptions& options) {
  StandardConsole console(false);
  const Say say = [&](const std::string& line) {
    options.as_json ? console.complain(line) : console.say(line);
  };
  ChaosReport report{.fault_options = options.fault_options};
  int status = kFinished;
  try {
    Experiment(options, report, say).run();
  } catch (const Interrupted& interruption) {
    report.error = "interrupted; the run has been ended";
    status = interruption.exit_status();
  } catch (const Error& error) {
    if (!report.calm && dynamic_cast<const InputError*>(&error) != nullptr) throw;
    report.error = error.what();
    status = kFailed;
  }
  if (options.as_json) static_cast<void>(std::fputs(to_json(report).c_str(), stdout));
  if (status != kFinished) console.complain(report.error);
  return status;
}

}  // namespace holdfast
