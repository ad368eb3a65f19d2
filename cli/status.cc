#include <fmt/core.h>

#include "cli/commands.h"
#include "report/history.h"
#include "report/job_status.h"

namespace holdfast {

int status_command(const std::string& model_dir, bool as_json) {
  const std::unique_ptr<ModelDirectory> directory = open_model_directory(model_dir);
  Status status = status_of(*directory);
  const History history = read_history(*directory).value_or(History{});
  if (!history.evaluations.empty()) status.evaluation = history.evaluations.back();
  fmt::print("{}", as_json ? to_json(status) : to_text(status) + to_text(history));
  return kFinished;
}

}  // namespace holdfast
