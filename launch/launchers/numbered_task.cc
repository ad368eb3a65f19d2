#include "launch/launchers/numbered_task.h"

#include <fmt/core.h>

#include <charconv>

#include "core/base/error.h"
#include "launch/launchers/mpirun.h"
#include "launch/supervisor/host.h"

namespace holdfast {
namespace {

constexpr std::uint32_t kMostTasks = 1'000'000;

struct Variables {
  std::string_view launcher;

  std::uint32_t number(const char* name, std::uint32_t least, std::uint32_t most) const {
    const std::string text = environment(name).value_or("");
    std::uint32_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || *end != '\0' || number < least || number > most) {
      throw InputError(fmt::format(R"(under {}, {} must be a number from {} to {}, not "{}")",
                                   launcher, name, least, most, text));
    }
    return number;
  }
};

/// A batch script and a shell in an allocation have Slurm's variables too.
bool is_under_srun() {
  return environment("SLURM_STEP_NUM_TASKS").value_or("1") != "1" && !environment("SLURM_PTY_PORT");
}

TaskNumber srun_task() {
  const Variables srun{"srun"};
  const std::uint32_t tasks = srun.number("SLURM_STEP_NUM_TASKS", 1, kMostTasks);
  const std::uint32_t hosts = srun.number("SLURM_STEP_NUM_NODES", 1, tasks);
  return {.task = srun.number("SLURM_PROCID", 0, tasks - 1),
          .tasks = tasks,
          .host = srun.number("SLURM_NODEID", 0, hosts - 1),
          .hosts = hosts,
          .is_first_on_host = srun.number("SLURM_LOCALID", 0, tasks - 1) == 0};
}

/// Hydra is the mpiexec of MPICH and Intel MPI. srun sets PMI's variables too, but not Hydra's own.
bool is_under_hydra() {
  return environment("MPI_LOCALNRANKS") || (environment("PMI_RANK") && environment("PMI_SIZE") &&
                                            !environment("SLURM_STEP_NUM_TASKS"));
}

/// No variable tells a rank how many hosts there are, and hosts may have unequal numbers of ranks.
/// So unless all are on one host, each counts as a host.
TaskNumber hydra_task(const ClusterFlags& flags) {
  const Variables hydra{"the mpiexec of MPICH or Intel MPI"};
  const std::uint32_t tasks = hydra.number("PMI_SIZE", 1, kMostTasks);
  const std::uint32_t task = hydra.number("PMI_RANK", 0, tasks - 1);
  if (flags.workers && tasks > 1) throw InputError(std::string(kWorkersUnderMpirun));
  if (environment("MPI_LOCALNRANKS") && hydra.number("MPI_LOCALNRANKS", 1, tasks) == tasks) {
    return {.task = task, .tasks = tasks, .is_first_on_host = task == 0};
  }
  return {.task = task, .tasks = tasks, .host = task, .hosts = tasks};
}

bool has_pytorch_variables() {
  return environment("RANK") && environment("WORLD_SIZE") && environment("MASTER_ADDR");
}

/// Without LOCAL_WORLD_SIZE each task counts as a host, as a PyTorchJob's pods do.
TaskNumber pytorch_task(const ClusterFlags& flags) {
  const Variables torch{is_under_torchrun() ? "torchrun" : "PyTorch's variables"};
  const std::uint32_t tasks = torch.number("WORLD_SIZE", 1, kMostTasks);
  const std::uint32_t task = torch.number("RANK", 0, tasks - 1);
  if (!environment("LOCAL_WORLD_SIZE"))
    return {.task = task, .tasks = tasks, .host = task, .hosts = tasks};

  const std::uint32_t on_host = torch.number("LOCAL_WORLD_SIZE", 1, tasks);
  if (flags.workers && on_host > 1) {
    throw InputError("--workers is for a local job; under torchrun, --nproc-per-node counts them");
  }
  const std::uint32_t hosts = environment("GROUP_WORLD_SIZE")
                                  ? torch.number("GROUP_WORLD_SIZE", 1, tasks)
                                  : (tasks + on_host - 1) / on_host;
  return {.task = task,
          .tasks = tasks,
          .host = is_under_torchrun() ? torch.number("GROUP_RANK", 0, hosts - 1) : task / on_host,
          .hosts = hosts,
          .is_first_on_host = torch.number("LOCAL_RANK", 0, on_host - 1) == 0};
}

std::optional<TaskNumber> task_of_innermost_launcher(const ClusterFlags& flags) {
  if (is_under_torchrun()) return pytorch_task(flags);
  if (is_under_mpirun()) {
    const std::optional<TaskNumber> place = remembered_place();
    if (place && flags.workers) throw InputError(std::string(kWorkersUnderMpirun));
    return place;
  }
  // In an allocation, Hydra has srun start one helper on each host, and that starts the ranks.
  if (is_under_hydra()) return hydra_task(flags);
  // With --workers, each task of srun is a job by itself.
  if (is_under_srun()) return flags.workers ? std::nullopt : std::optional(srun_task());
  if (has_pytorch_variables()) return pytorch_task(flags);
  return std::nullopt;
}

}  // namespace

std::optional<TaskNumber> numbered_task(const ClusterFlags& flags) {
  if (flags.role) return std::nullopt;
  const std::optional<TaskNumber> task = task_of_innermost_launcher(flags);
  // A single rank of mpirun is one worker, as it was in its first job.
  return task && (task->tasks > 1 || is_under_mpirun()) ? task : std::nullopt;
}

}  // namespace holdfast
