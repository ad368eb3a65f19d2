#include "tests/sim/promises.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "fault/shard_file.h"
#include "report/files.h"
#include "report/result.h"
#include "worker/evaluator.h"

namespace holdfast::sim {
namespace {

void require(bool holds, std::string_view promise) {
  if (!holds) throw Broken(std::string(promise));
}

bool has_same_primaries(const Placement& a, const Placement& b) {
  return a.timeline == b.timeline && a.origin == b.origin &&
         std::ranges::equal(a.shards, b.shards, {}, &ShardPlacement::primary,
                            &ShardPlacement::primary);
}

}  // namespace

Promises::Promises(const Stage& stage) : stage_(stage) {
  if (stage.scenario.toy.job.train.mode == Mode::sync)
    versions_ = stage.scenario.toy.calm_versions();
  stage.disk.after_change = [this](std::string_view name) {
    if (!name.ends_with(kManifestName)) return;
    Step step = 0;
    std::from_chars(name.data() + name.find('-') + 1, name.data() + name.size(), step);
    check_checkpoint(step);
  };
}

void Promises::on_message(LinkId link, Message message) {
  const auto* plan = as<Plan>(message);
  if (plan != nullptr && !plan->placement.shards.empty()) {
    const Placement& first =
        views_.try_emplace(plan->placement.view, plan->placement).first->second;
    require(has_same_primaries(first, plan->placement), "one view was given two meanings");
    require(stage_.scenario.weather != Weather::showers || plan->placement.timeline == Timeline{1},
            "a loss that should cost no work caused a rollback");
  }
  // Network numbers the accepted end of a link right after the dialled one.
  if (const auto* push = as<Push>(message); push != nullptr && push->shard == kLeadShard) {
    pushed_from_[{successor(link), push->serial}] = push->version;
  }
  const std::optional<Step> bound = stage_.scenario.toy.job.train.max_staleness;
  if (const auto* verdict = as<Verdict>(message);
      verdict != nullptr && verdict->ordered_as && bound) {
    require(*verdict->ordered_as - 1 - pushed_from_.at({link, verdict->serial}) <= *bound,
            "an update was staler than train.max_staleness");
  }
}

void Promises::check_checkpoint(Step step) const {
  std::vector<float> weights(stage_.scenario.toy.layout.size);
  try {
    const Manifest manifest = read_manifest(stage_.disk, step);
    read_range(stage_.disk, manifest, {.count = weights.size()}, weights, {});
    check_weights(weights, manifest.progress);
  } catch (const DamagedCheckpoint& damage) {
    require(stage_.disk.has_been_damaged(),
            fmt::format("a checkpoint was published although {}", damage.what()));
  }
}

void Promises::check_weights(std::span<const float> weights, const Progress& progress) const {
  if (versions_.empty()) {
    const std::string miscount = stage_.scenario.toy.miscount(weights, progress);
    return require(miscount.empty(), miscount);
  }
  require(progress.step < versions_.size() &&
              std::ranges::equal(std::as_bytes(weights),
                                 std::as_bytes(std::span(versions_[progress.step]))),
          fmt::format("the weights of step {} are not those of a calm run", progress.step));
}

void Promises::check_end(const End& end) const {
  const Weather weather = stage_.scenario.weather;
  if (weather == Weather::deadly_slice || weather == Weather::infinite_loss) {
    const char* cause =
        weather == Weather::deadly_slice ? "killed by signal 11" : "loss is not finite";
    require(end.exit_status == kFailed && end.line.find(cause) != std::string::npos,
            "the job should have failed with its first cause, and says: " + end.line);
    return require(!stage_.disk.size(kWeightsFile), "a failed job left an export");
  }
  require(end.exit_status == kFinished, "the job should have finished, and says: " + end.line);
  check_finished();
}

double Promises::loss_of(std::span<const float> weights) const {
  const Toy& toy = stage_.scenario.toy;
  std::atomic<std::uint64_t> examples = 0;
  const Evaluate request{.parts = kSampledParts, .max_examples = toy.job.eval.max_examples};
  return evaluate(toy.job, *toy.workload(false).open_data(Split::eval), weights, request, examples)
      .sums.at(0)
      .value();
}

Step Promises::last_step() const {
  const EvalSpec& eval = stage_.scenario.toy.job.eval;
  const Step length = versions_.size() - 1;
  if (!eval.patience) return length;
  const Step every = *eval.every_steps;
  Step best = every;
  for (Step step = every; step + every < length; step += every) {
    if (loss_of(versions_[step]) < loss_of(versions_[best])) best = step;
    if (step - best == *eval.patience * every) return step + every;
  }
  return length;
}

void Promises::check_best(const Result& result) const {
  const Toy& toy = stage_.scenario.toy;
  if (stage_.disk.has_been_damaged() || stage_.disk.has_been_full()) return;
  require(result.best.has_value() == evaluates_periodically(toy.job), "there is no best model");
  if (!result.best) return;
  const std::vector<float> weights = read_export(stage_.disk, kBestFolder, toy.layout);
  const double loss = result.best->eval.at(0).second;
  require(loss_of(weights) == loss, "best/ is not the model that was scored");
  if (versions_.empty()) return;
  check_weights(weights, {.step = result.best->step});
  for (Step step = result.steps; toy.job.eval.patience && step > 0; --step) {
    if (step % *toy.job.eval.every_steps != 0) continue;
    require(loss <= loss_of(versions_[step]), "an evaluation was skipped, or a better model lost");
  }
}

void Promises::check_finished() const {
  const Toy& toy = stage_.scenario.toy;
  const std::optional<Result> result = read_result(stage_.disk);
  require(result && result->exit_status == kFinished, "result.json does not say that it finished");
  if (result->ended_by == EndedBy::max_seconds) {
    require(toy.job.train.max_seconds.has_value(), "the job ran out of time that had no limit");
  } else if (!versions_.empty()) {
    require(result->steps == last_step(), "the job did not end at the step that a calm one does");
  } else if (result->ended_by == EndedBy::early_stopping) {
    require(result->steps % toy.job.eval.every_steps.value() == 0,
            "it stopped between evaluations");
  } else {
    require(is_finished(result->steps, result->epochs, toy.job.train), "the job ended too soon");
    require(result->steps <= toy.job.train.max_steps.value_or(result->steps),
            "it passed max_steps");
    require(toy.job.train.max_steps || result->examples == toy.examples * *toy.job.train.epochs,
            "examples were not counted once an epoch");
  }
  require(stage_.scenario.weather != Weather::calm || result->recoveries.empty(),
          "a healthy replica was blamed");
  check_best(*result);
  require(result->eval.empty() == toy.job.data.eval.empty(), "the evaluation is missing");
  check_weights(read_export(stage_.disk, kExportFolder, toy.layout),
                {.step = result->steps, .epoch = result->epochs, .examples = result->examples});
}

}  // namespace holdfast::sim
