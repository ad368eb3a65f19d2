#include <fmt/core.h>

#include "cli/commands.h"
#include "launch/hostfile.h"
#include "launch/mpirun.h"

namespace holdfast {

int train_command(const TrainOptions& options,
                  const std::optional<std::filesystem::path>& hostfile) {
  StandardConsole console(has_terminal());
  if (hostfile) {
    console.say(fmt::format("starting mpirun on the hosts of {}", hostfile->string()));
  } else if (is_first_rank()) {
    console.say(fmt::format("holdfast {}: {}", HOLDFAST_VERSION,
                            options.job_file ? "training " + options.job_file->string()
                                             : std::string("looking for the job")));
  }
  const End end = hostfile ? train_on_hosts(options, *hostfile) : train(options, console);
  if (end.line.empty()) return end.exit_status;
  if (end.exit_status == kFailed || end.exit_status == kBadInput) {
    console.complain(end.line);
  } else {
    console.say(end.line);
  }
  return end.exit_status;
}

}  // namespace holdfast
