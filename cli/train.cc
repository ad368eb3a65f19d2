#include <fmt/core.h>

#include "cli/commands.h"
#include "launch/launchers/hostfile.h"
#include "launch/launchers/mpirun.h"
#include "launch/launchers/numbered_task.h"
#include "launch/platforms/platform.h"
#include "launch/platforms/sagemaker.h"
#include "launch/supervisor/failure_file.h"

namespace holdfast {
namespace {

End announce_and_train(TrainOptions options, const std::optional<std::filesystem::path>& hostfile) {
  options.destinations = vertex_destinations();
  // Before the console is made, since a hyperparameter may choose its format.
  const std::vector<std::string> notes = follow_sagemaker(options);
  StandardConsole console(has_terminal());
  if (hostfile) {
    console.say(fmt::format("starting mpirun on the hosts of {}", hostfile->string()));
    return train_on_hosts(options, *hostfile);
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

int train_command(const TrainOptions& options,
                  const std::optional<std::filesystem::path>& hostfile) {
  End end;
  try {
    end = announce_and_train(options, hostfile);
  } catch (const std::exception& error) {
    note_failure(error.what());
    throw;
  }
  if (end.line.empty()) return end.exit_status;
  StandardConsole console(has_terminal());
  if (end.exit_status == kFailed || end.exit_status == kBadInput) {
    note_failure(end.line);
    console.fail(end.line);
  } else {
    console.say(end.line);
  }
  return end.exit_status;
}

}  // namespace holdfast
