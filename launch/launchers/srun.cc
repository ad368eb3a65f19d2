#include "launch/launchers/srun.h"

#include <fmt/core.h>

#include <charconv>

#include "core/base/error.h"
#include "launch/launchers/mpirun.h"
#include "launch/supervisor/host.h"

namespace holdfast {
namespace {

constexpr std::uint32_t kMostTasks = 1'000'000;

std::uint32_t number_in(const char* variable, std::uint32_t least, std::uint32_t most) {
  const std::string text = environment(variable).value_or("");
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || *end != '\0' || number < least || number > most) {
    throw InputError(fmt::format(R"(under srun, {} must be a number from {} to {}, not "{}")",
                                 variable, least, most, text));
  }
  return number;
}

}  // namespace

std::optional<TaskNumber> srun_task() {
  if (!environment("SLURM_STEP_NUM_TASKS") || environment("SLURM_PTY_PORT") || is_under_mpirun()) {
    return std::nullopt;
  }
  const std::uint32_t tasks = number_in("SLURM_STEP_NUM_TASKS", 1, kMostTasks);
  if (tasks == 1) return std::nullopt;
  const std::uint32_t hosts = number_in("SLURM_STEP_NUM_NODES", 1, tasks);
  return TaskNumber{.task = number_in("SLURM_PROCID", 0, tasks - 1),
                    .tasks = tasks,
                    .host = number_in("SLURM_NODEID", 0, hosts - 1),
                    .hosts = hosts,
                    .is_first_on_host = number_in("SLURM_LOCALID", 0, tasks - 1) == 0};
}

}  // namespace holdfast
