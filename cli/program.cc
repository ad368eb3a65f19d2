// What a `main` calls, whether it is ours or the user's.

#include "cli/command_line.h"
#include "cli/command_output.h"
#include "core/base/error.h"
#include "core/base/exit_status.h"
#include "core/base/process_setup.h"
#include "core/job/job_file.h"
#include "include/holdfast/holdfast.h"
#include "model/layers/custom_check.h"
#include "report/console.h"

namespace holdfast {

int api::run(int argc, const char* const* argv) {
  set_up_process();
  return run_command_line(argc, argv);
}

int api::check_gradients(std::string_view job_file) {
  const StandardConsole console(false);
  CommandOutput output;
  try {
    const std::vector<GradientFinding> findings = check_custom_gradients(load_job(job_file));
    if (findings.empty()) throw InputError(std::string(job_file) + " has no custom layer or loss");
    int status = kFinished;
    for (const auto& [subject, fault] : findings) {
      if (fault.empty()) {
        output.say(subject + ": its gradients agree with finite differences");
      } else {
        output.complain(subject + ": " + fault);
        status = kFailed;
      }
    }
    output.finish();
    return status;
  } catch (const InputError& error) {
    console.fail(error.what());
    return kBadInput;
  } catch (const std::exception& error) {
    console.fail(error.what());
    return kFailed;
  }
}

}  // namespace holdfast
