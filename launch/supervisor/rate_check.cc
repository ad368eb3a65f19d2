#include "launch/supervisor/rate_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/params/optimizer.h"

namespace holdfast {
namespace {

/// A schedule's length is often the job's, rounded down.
constexpr Step kStepsForEachIdleOne = 20;
/// For a job that follows its data until it is stopped.
constexpr Step kStepsWithoutEnd = 1'000'000'000;

/// The job's last step. Where the size of an epoch is not known, it is the least that it can be.
Step length_of(const TrainSpec& train, std::uint64_t train_examples, const Progress& origin) {
  const std::optional<std::uint64_t> epochs = epoch_limit(train);
  if (!epochs) return train.max_steps.value_or(origin.step + kStepsWithoutEnd);
  const auto real = [](std::uint64_t number) { return static_cast<double>(number); };
  // The epoch that is under way may be nearly over.
  double examples = real(train_examples);
  if (examples == 0) examples = std::max(real(origin.examples) / real(origin.epoch + 1), 1.0);
  const double left = std::max((examples * real(*epochs)) - real(origin.examples), 1.0);
  const double steps = left / examples * std::ceil(examples / train.batch_size);
  constexpr double kBeyondAnyJob = 1e18;
  const Step length = origin.step + static_cast<Step>(std::ceil(std::min(steps, kBeyondAnyJob)));
  return std::min(length, train.max_steps.value_or(length));
}

}  // namespace

void require_live_rates(const Job& job, std::uint64_t train_examples, const Progress& origin,
                        bool had_finished) {
  if (is_finished(origin.step, origin.epoch, job.train)) return;
  const Step length = length_of(job.train, train_examples, origin);
  const Step start = schedule_start(job);
  const auto check = [&](const ScheduleSpec& schedule, const std::string& key) {
    const auto is_over_at = [&](Step version) {
      return start + version > schedule.warmup_steps &&
             static_cast<float>(learning_rate_at(schedule, start + version)) == 0;
    };
    // Early stopping ends a job soon after it has ceased to learn, whatever its length.
    const bool ends_idle =
        !job.eval.patience && is_over_at(length - 1 - (length / kStepsForEachIdleOne));
    const bool begins_idle = (had_finished || origin.step == 0) && is_over_at(origin.step);
    if (!ends_idle && !begins_idle) return;
    if (!epoch_limit(job.train) && !job.train.max_steps) {
      throw InputError(
          fmt::format("{} falls to 0, and a job with data.follow would learn nothing from then on; "
                      "use a constant rate, or a cosine with its alpha above 0",
                      key));
    }
    const std::string remedy = schedule.type == ScheduleSpec::Type::cosine
                                   ? fmt::format("set {}.decay_steps={}, or its alpha above 0", key,
                                                 start + length - schedule.warmup_steps)
                                   : fmt::format("raise {}.factor, or its every_steps", key);
    throw InputError(
        fmt::format("{} falls to 0 before the job ends at about step {}, and the steps after that "
                    "would learn nothing; {}, or shorten the job",
                    key, with_commas(length), remedy));
  };
  check(job.optimizer.learning_rate, "optimizer.learning_rate");
  for (const LayerSpec& layer : job.model.layers) {
    if (!layer.optimizer) continue;
    check(layer.optimizer->learning_rate,
          fmt::format("model.layers.{}.optimizer.learning_rate", layer.name));
  }
}

}  // namespace holdfast
