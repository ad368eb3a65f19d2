#include "cli/commands.h"
#include "report/history.h"
#include "report/stale_status.h"

namespace holdfast {

int status_command(const std::string& model_dir, bool as_json, CommandOutput& output) {
  const std::unique_ptr<ModelDirectory> directory = open_model_directory(model_dir);
  ObservedStatus observed = observe_status(*directory);
  const History history = read_history(*directory).value_or(History{});
  if (!history.evaluations.empty()) observed.status.evaluation = history.evaluations.back();
  output.print(as_json ? to_json(observed) : to_text(observed) + to_text(history));
  return kFinished;
}

}  // namespace holdfast
