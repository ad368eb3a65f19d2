#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/train_report.h"
#include "launch/launchers/hostfile.h"
#include "launch/launchers/mpirun.h"
#include "launch/launchers/numbered_task.h"
#include "launch/outages.h"
#include "launch/platforms/platform.h"
#include "launch/platforms/sagemaker.h"
#include "launch/supervisor/failure_file.h"

namespace holdfast {
namespace {

End announce_and_train(TrainOptions& options, const std::optional<std::filesystem::path>& hostfile,
                       bool draws_bar) {
  options.destinations = vertex_destinations();
  // Before the console is made, since a hyperparameter may choose its format.
  const std::vector<std::string> notes = follow_sagemaker(options);
  StandardConsole console(draws_bar || has_terminal());
  if (hostfile) {
    console.say(fmt::format("starting mpirun on the hosts of {}", hostfile->string()));
    return stop_at_outage([&] { return train_on_hosts(options, *hostfile); });
  }
  if (is_first_rank() && numbered_task().value_or(TaskNumber{}).task == 0) {
    console.say(fmt::format("holdfast {}: {}", HOLDFAST_VERSION,
                            options.job_file ? "training " + options.job_file->string()
                                             : std::string("looking for the job")));
    for (const std::string& note : notes) console.say(note);
  }
  return train(options, console);
}

}  // namespace

int train_command(TrainOptions options, const std::optional<std::filesystem::path>& hostfile,
                  const TrainCaller& caller) {
  std::optional<TrainReport> report;
  if (caller.report_to) report.emplace(*caller.report_to, options);
  End end;
  try {
    end = announce_and_train(options, hostfile, caller.draws_bar);
  } catch (const std::exception& error) {
    const std::string cause = message_of(std::current_exception());
    note_failure(cause);
    if (!report) throw;
    const bool is_input = dynamic_cast<const InputError*>(&error) != nullptr;
    end = {.exit_status = is_input ? kBadInput : kFailed, .line = cause};
  }
  if (!end.line.empty()) {
    StandardConsole console(caller.draws_bar || has_terminal());
    const bool has_failed = end.exit_status == kFailed || end.exit_status == kBadInput;
    if (has_failed) note_failure(end.line);
    if (has_failed && !report) console.fail(end.line);
    if (!has_failed) console.say(end.line);
  }
  if (report) report->send(end);
  return end.exit_status;
}

}  // namespace holdfast
