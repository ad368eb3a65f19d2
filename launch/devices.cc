#include "launch/devices.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "compute/cpu/bf16_factors.h"
#include "compute/cpu/cpu_device.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/job.h"
#include "launch/gpu_trial.h"
#include "launch/supervisor/host.h"
#include "launch/supervisor/startup_watchdog.h"

namespace holdfast {
namespace {

bool is_worker(const Task& task) { return task.name.role == Role::worker; }

}  // namespace

GpuCensus gpus_for(const Job& job) {
  if (job.train.device == DeviceChoice::cpu) return {};
  const StartupWatchdog watchdog("the driver of the GPUs", from_seconds(job.cluster.wait_seconds));
  return usable_gpus(job.train.precision == Precision::bf16 ? FactorType::bf16 : FactorType::fp32);
}

void require_device(const Job& job, const GpuCensus& census) {
  if (!census.gpus.empty()) return;
  if (job.train.device == DeviceChoice::cuda) {
    throw InputError(fmt::format(R"(train.device is "cuda", and {} has no GPU to use: {})",
                                 own_host(), fmt::join(census.reasons, "; ")));
  }
  if (job.train.precision == Precision::bf16 && bf16_support() == Bf16Support::none) {
    throw InputError(fmt::format(
        R"(train.precision is "bf16", which needs a GPU or a processor with AVX-512, and {} computes with {}{}{})",
        own_host(), cpu_kind(), census.reasons.empty() ? "" : ", since ",
        fmt::join(census.reasons, "; ")));
  }
}

void drop_unfit_gpus(const Job& job, std::span<const Task> tasks, GpuCensus& census) {
  if (job.train.device != DeviceChoice::automatic) return;
  const DevicePlan plan{.gpus = census.gpus, .rank_shift = local_rank_shift(tasks)};
  std::vector<Gpu> taken;
  for (const Task& task : tasks) {
    const std::optional<Gpu> gpu = plan.gpu_of(task.name);
    if (gpu && std::ranges::count(taken, *gpu) == 0) taken.push_back(*gpu);
  }
  if (taken.empty()) return;
  const StartupWatchdog watchdog("a trial of the GPUs", from_seconds(job.cluster.wait_seconds));
  const std::vector<std::string> faults = try_gpus(job, taken);
  if (std::ranges::all_of(faults, &std::string::empty)) return;
  census.gpus.clear();
  for (std::size_t place = 0; place < taken.size(); ++place) {
    if (faults[place].empty()) {
      census.gpus.push_back(taken[place]);
    } else {
      census.reasons.push_back(
          fmt::format("{} failed its trial: {}", to_string(taken[place]), faults[place]));
    }
  }
}

std::string describe_devices(const Job& job, const GpuCensus& census, std::uint32_t workers) {
  const std::string reasons = fmt::to_string(fmt::join(census.reasons, "; "));
  const std::size_t gpus = census.gpus.size();
  if (gpus > 0) {
    const bool leaves_some = workers > 0 && workers < gpus;
    return fmt::format("workers compute on {}{} ({}){}{}",
                       leaves_some ? fmt::format("{} of ", workers) : "", counted(gpus, "GPU"),
                       census.gpus.front().name, reasons.empty() ? "" : "; ", reasons);
  }
  const bool emulates =
      job.train.precision == Precision::bf16 && bf16_support() != Bf16Support::native;
  if (reasons.empty() && !emulates) return "";
  return fmt::format(
      "workers compute on the CPU{}{}{}", reasons.empty() ? "" : ", since ", reasons,
      emulates ? "; this processor only emulates bf16, so fp32 would be faster" : "");
}

// If no launcher gives a local rank, the index must do: the workers of one host are mostly numbered
// in a row.
std::int64_t local_rank_shift(std::span<const Task> tasks) {
  const auto first = std::ranges::find_if(tasks, is_worker);
  if (first == tasks.end()) return 0;
  for (const char* variable : {is_under_torchrun() ? "LOCAL_RANK" : "OMPI_COMM_WORLD_LOCAL_RANK",
                               "MPI_LOCALRANKID", "SLURM_LOCALID", "LOCAL_RANK"}) {
    const std::string text = environment(variable).value_or("");
    std::uint32_t rank = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), rank).ec == std::errc()) {
      return std::int64_t{rank} - first->name.index;
    }
  }
  return 0;
}

}  // namespace holdfast
