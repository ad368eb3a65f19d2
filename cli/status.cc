#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/watched_job.h"

namespace holdfast {

int status_command(const std::string& model_dir, bool as_json) {
  const Status status = status_of(*open_model_directory(model_dir));
  fmt::print("{}", as_json ? to_json(status) : to_text(status));
  return kFinished;
}

}  // namespace holdfast
