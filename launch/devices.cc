#include "launch/devices.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "compute/cpu/bf16_factors.h"
#include "compute/cpu/vector.h"
#include "compute/cuda/gpus.h"
#include "job/job.h"
#include "launch/host.h"

namespace holdfast {
namespace {

bool is_worker(const Task& task) { return task.name.role == Role::worker; }

DevicePlan plan_for_cpu(Precision precision, const std::string& why_no_gpu) {
  DevicePlan plan;
  if (!why_no_gpu.empty()) plan.note = "workers compute on the CPU, since " + why_no_gpu;
  if (precision == Precision::fp32 || bf16_support() == Bf16Support::native) return plan;
  if (bf16_support() == Bf16Support::none) {
    throw InputError(fmt::format(
        R"(train.precision is "bf16", which needs a GPU or a processor with AVX-512, and {} computes with {})",
        own_host(), cpu_kind()));
  }
  if (plan.note.empty()) plan.note = "workers compute on the CPU";
  plan.note += "; this processor only emulates bf16, so fp32 would be faster";
  return plan;
}

DevicePlan plan_for_workers(const TrainSpec& train) {
  if (train.device == DeviceChoice::cpu) return plan_for_cpu(train.precision, "");
  const GpuCensus census = usable_gpus();
  if (census.models.empty()) {
    if (train.device == DeviceChoice::automatic)
      return plan_for_cpu(train.precision, census.why_none);
    throw InputError(fmt::format(R"(train.device is "cuda", and {} has no GPU to use: {})",
                                 own_host(), census.why_none));
  }
  DevicePlan plan;
  for (const GpuModel& model : census.models) plan.gpus.push_back(model.name);
  plan.note = fmt::format("workers compute on {} ({})", counted(plan.gpus.size(), "GPU"),
                          plan.gpus.front());
  return plan;
}

}  // namespace

std::optional<std::uint32_t> DevicePlan::gpu_of(ReplicaName name) const {
  if (gpus.empty() || name.role != Role::worker) return std::nullopt;
  return static_cast<std::uint32_t>(static_cast<std::size_t>(name.index + rank_shift) %
                                    gpus.size());
}

std::string DevicePlan::processor_of(ReplicaName name) const {
  const std::optional<std::uint32_t> gpu = gpu_of(name);
  return gpu ? fmt::format("{} and {}", cpu_kind(), gpus[*gpu]) : cpu_kind();
}

DevicePlan plan_devices(const TrainSpec& train, std::span<const Task> tasks) {
  DevicePlan plan = std::ranges::any_of(tasks, is_worker) ? plan_for_workers(train) : DevicePlan{};
  plan.host_servers = static_cast<std::uint32_t>(
      std::ranges::count(tasks, Role::ps, [](const Task& task) { return task.name.role; }));
  return plan;
}

// Without a launcher's word the index must do: the workers of one host are mostly numbered in a
// row.
std::int64_t local_rank_shift(std::span<const Task> tasks) {
  const auto first = std::ranges::find_if(tasks, is_worker);
  if (first == tasks.end()) return 0;
  for (const char* variable : {"OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"}) {
    const std::string text = environment(variable).value_or("");
    std::uint32_t rank = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), rank).ec == std::errc()) {
      return std::int64_t{rank} - first->name.index;
    }
  }
  return 0;
}

}  // namespace holdfast
