#include "report/bottleneck.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace holdfast {
namespace {

/// A worker holds the others up if it works this many times as long as they do.
constexpr double kUneven = 1.4;
/// Uneven work counts only if it costs the other workers this share of a step.
constexpr double kCostly = 0.25;

std::vector<const ReplicaStatus*> timed(std::span<const ReplicaStatus> replicas) {
  std::vector<const ReplicaStatus*> workers;
  for (const ReplicaStatus& replica : replicas) {
    if (replica.step_time) workers.push_back(&replica);
  }
  return workers;
}

std::string explain(StepPart part, const ReplicaStatus& busiest) {
  const std::string who = to_string(busiest.name);
  const double percent = busiest.step_time->percent(part);
  switch (part) {
    case StepPart::input:
      return fmt::format(
          "{} spends {:.0f}% of a step reading and decoding data; more workers or faster storage "
          "would help",
          who, percent);
    case StepPart::compute:
      return fmt::format(
          "{} spends {:.0f}% of a step computing; more workers, train.threads or a GPU would help",
          who, percent);
    case StepPart::waiting:
      return fmt::format(
          "even the busiest worker waits {:.0f}% of a step, for whoever is late; look for hosts "
          "with too few cores, and for pauses",
          percent);
    case StepPart::network:
      break;
  }
  return fmt::format(
      "exchanging gradients and updating the weights takes {:.0f}% of a step; a larger "
      "train.batch_size would do it less often",
      percent);
}

}  // namespace

std::optional<StepTime> mean_step_time(std::span<const ReplicaStatus> replicas) {
  const std::vector<const ReplicaStatus*> workers = timed(replicas);
  if (workers.empty()) return std::nullopt;
  StepTime sum;
  for (const ReplicaStatus* worker : workers) sum += *worker->step_time;
  return sum * (1 / static_cast<double>(workers.size()));
}

std::optional<Bottleneck> find_bottleneck(std::span<const ReplicaStatus> replicas) {
  std::vector<const ReplicaStatus*> workers = timed(replicas);
  if (workers.empty()) return std::nullopt;
  std::ranges::sort(workers, std::greater(),
                    [](const ReplicaStatus* worker) { return worker->step_time->work(); });
  const ReplicaStatus& busiest = *workers.front();
  const ReplicaStatus& typical = *workers[workers.size() / 2];
  const StepTime& slow = *busiest.step_time;
  const StepTime& usual = *typical.step_time;
  const StepPart largest =
      std::ranges::max(kStepParts, {}, [&](StepPart part) { return slow[part]; });

  const double lost = std::min(slow.work() - usual.work(), usual[StepPart::waiting]);
  if (slow.work() <= kUneven * usual.work() || lost < kCostly * usual.total()) {
    return Bottleneck{.part = largest, .text = explain(largest, busiest)};
  }
  std::string why =
      slow[StepPart::input] > slow[StepPart::compute] ? "mostly reading data" : "mostly computing";
  if (busiest.slices > typical.slices) {
    why = fmt::format("holding {} slices to {} (train.slices)", busiest.slices, typical.slices);
  }
  return Bottleneck{.part = StepPart::waiting,
                    .text = fmt::format("the others wait for {}, which works {} a step to {}, {}",
                                        to_string(busiest.name), in_seconds(slow.work()),
                                        in_seconds(usual.work()), why)};
}

std::string in_seconds(double seconds) {
  return seconds < 0.9995 ? fmt::format("{:.3g} ms", seconds * 1000)
                          : fmt::format("{:.1f} s", seconds);
}

}  // namespace holdfast
