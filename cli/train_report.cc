#include "cli/train_report.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <cerrno>
#include <csignal>
#include <cstdio>

#include "launch/finished_job.h"
#include "launch/platforms/platform.h"
#include "report/json.h"

namespace holdfast {
namespace {

Json result_fields_of(const PreparedJob& job, const std::string& model_dir) {
  const std::optional<Result> result = result_of_finished(*open_model_directory(model_dir), job);
  return result ? Json::parse(to_json(*result)) : Json();
}

}  // namespace

TrainReport::TrainReport(int descriptor, TrainOptions& options)
    : file_(descriptor), options_(options) {
  if (::fcntl(descriptor, F_SETFD, FD_CLOEXEC) != 0) throw InputError(with_errno("--report-to"));
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  // One script serves with and without a launcher.
  if (launcher_counts_workers()) options.cluster.workers.reset();
  options.on_prepared = [this](const PreparedJob& job) { job_ = job; };
}

void TrainReport::send(const End& end) const {
  const bool may_be_finished = job_ && end.exit_status == kFinished;
  const std::string text = dump(
      {{"line", end.line},
       {"is_chief", end.is_answer},
       {"result", may_be_finished ? result_fields_of(*job_, model_dir_of(options_)) : Json()}});
  if (::dprintf(file_.get(), "%s", text.c_str()) < 0 && errno != EPIPE) {
    throw Error(with_errno("--report-to"));
  }
}

}  // namespace holdfast
