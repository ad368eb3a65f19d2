#include <fmt/core.h>

#include <algorithm>

#include "cli/chaos/fault_injector.h"
#include "cli/chaos/subject.h"
#include "cli/commands.h"
#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "launch/launchers/strategy_choice.h"
#include "launch/supervisor/joining.h"

namespace holdfast {
namespace {

namespace fs = std::filesystem;

/// Deaths in quick succession would otherwise be taken for a crash loop.
constexpr std::string_view kEndlessRestarts = "cluster.max_restarts=1000000000";
constexpr std::uint64_t kBytesAtOnce = std::uint64_t{1} << 20U;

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
        subject_(make_subject(options)),
        calm_(fs::path(options.train.model_dir.value()) / kCalmRun),
        disturbed_(fs::path(options.train.model_dir.value()) / kDisturbedRun),
        report_(report),
        say_(std::move(say)) {}

  /// Throws Error unless the job kept its promises.
  void run() {
    run_calmly();
    leave_out_absent_roles();
    run_disturbed();
    say_(fmt::format("goodput {:.1f}%: {} calm, {} disturbed", 100 * report_.goodput().value(),
                     to_string(report_.calm->took), to_string(report_.disturbed->took)));
    if (report_.faults.empty()) {
      throw Error(
          "no fault landed before training ended, so nothing was shown; make the job longer" +
          std::string(options_.script.empty() && !job_.data.follow
                          ? ", as with --set train.epochs=N"
                          : "") +
          std::string(options_.fault_options.every ? ", or --every shorter" : ""));
    }
    const std::string finding = job_.train.mode == Mode::sync ? compare_bytes() : compare_counts();
    say_(fmt::format("passed: after {}, {}", counted(report_.faults.size(), "fault"), finding));
  }

 private:
  void run_calmly() {
    RunPlan plan = subject_->prepare(calm_, {});
    say_("calm run, in " + plan.model_dir.string());
    try {
      ChaosRun run(std::move(plan), say_);
      while (run.watch()) {
      }
      report_.calm = run.outcome();
    } catch (const Error&) {
      subject_->discard_unless_started(calm_);
      throw;
    }
    subject_->collect(calm_);
    job_ = job_to_join(LocalStore(calm_), {});
    say_("calm run " + report_.calm->result.summary());
    for (const Recovery& recovery : report_.calm->result.recoveries) say_(describe_other(recovery));
  }

  void leave_out_absent_roles() {
    const std::vector<ReplicaStatus> replicas =
        read_status(LocalStore(calm_), false).value().replicas;
    std::vector<Role>& roles = report_.fault_options.roles;
    std::erase_if(roles, [&](Role role) {
      if (role == Role::ps) return !needs_servers(job_);
      return role == Role::evaluator &&
             std::ranges::none_of(
                 replicas, [&](const ReplicaStatus& replica) { return replica.name.role == role; });
    });
    if (roles.empty()) throw Error("the job has no replica of the roles that --roles names");
  }

  void run_disturbed() {
    RunPlan plan = subject_->prepare(disturbed_, {std::string(kEndlessRestarts)});
    say_(fmt::format("disturbed run with seed {}, in {}", options_.fault_options.seed,
                     plan.model_dir.string()));
    const Step steps = report_.calm->result.steps;
    ChaosRun run(std::move(plan), say_);
    FaultInjector injector(
        run, {report_.fault_options, steps, from_seconds(job_.cluster.timeout_seconds)}, steps,
        report_, say_);
    while (run.watch()) injector.advance();
    injector.finish();
    report_.disturbed = run.outcome();
    subject_->collect(disturbed_);
    say_("disturbed run " + report_.disturbed->result.summary());
    if (const auto planned = options_.fault_options.limit(); planned > report_.faults.size()) {
      say_(fmt::format("training ended when {} of {} had landed", report_.faults.size(),
                       counted(*planned, "fault")));
    }
  }

  std::string compare_bytes() {
    report_.same_bytes = have_same_weights(LocalStore(calm_), LocalStore(disturbed_));
    if (!*report_.same_bytes) {
      throw Error(
          fmt::format("the weights differ: {} and {}{}", (calm_ / kWeightsFile).string(),
                      (disturbed_ / kWeightsFile).string(),
                      options_.script.empty()
                          ? ""
                          : "; does the script make the same model and data in every run?"));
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
  std::unique_ptr<ChaosSubject> subject_;
  /// As the calm run has stored it.
  Job job_;
  fs::path calm_;
  fs::path disturbed_;
  ChaosReport& report_;
  Say say_;
};

}  // namespace

int chaos_command(const ChaosOptions& options, CommandOutput& output) {
  const Say say = [&](const std::string& line) {
    options.as_json ? output.complain(line) : output.say(line);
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
  if (status != kFinished) output.complain(report.error);
  if (options.as_json) output.print(to_json(report));
  return status;
}

}  // namespace holdfast
