#include "tests/sim/invariants.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "checkpoint/catalogue.h"
#include "checkpoint/row_chain.h"
#include "checkpoint/shard_file.h"
#include "core/storage/file_names.h"
#include "fault/group.h"
#include "fault/record.h"
#include "report/result.h"
#include "tests/sim/reference.h"

namespace holdfast::sim {
namespace {

void require(bool holds, std::string_view promise) {
  if (!holds) throw Broken(std::string(promise));
}

template <class T>
bool has_same_bytes(std::span<const T> a, std::span<const T> b) {
  return std::ranges::equal(std::as_bytes(a), std::as_bytes(b));
}

bool has_same_primaries(const Placement& a, const Placement& b) {
  return a.timeline == b.timeline && a.origin == b.origin && is_same_view(a.group, b.group) &&
         std::ranges::equal(a.shards, b.shards, {}, &ShardPlacement::primary,
                            &ShardPlacement::primary);
}

}  // namespace

Invariants::Invariants(const Environment& environment) : environment_(environment) {
  if (environment.scenario.toy.job.train.mode == Mode::sync)
    versions_ = calm_versions(environment.scenario.toy);
  environment.disk.after_change = [this](std::string_view name) {
    const std::optional<Term> term = environment_.world.acting_term;
    require(!term || *term == list_terms(environment_.disk, kLeasesFolder).back(),
            fmt::format("a deposed master wrote {}", name));
    if (!name.ends_with(kManifestName)) return;
    Step step = 0;
    std::from_chars(name.data() + name.find('-') + 1, name.data() + name.size(), step);
    check_checkpoint(step);
    if (environment_.folder != nullptr) check_segment_list(step);
  };
}

void Invariants::check_segment_message(Message message) {
  const Toy& toy = environment_.scenario.toy;
  const auto* plan = as<Plan>(message);
  const auto* request = as<Evaluate>(message);
  if (plan == nullptr && request == nullptr) return;
  const std::optional<Segment>& segment = plan != nullptr ? plan->segment : request->segment;
  if (!segment) return;
  require(segment->listing == toy.files.at(segment->number).name,
          "the segments are not in the order of their arrival");
  if (plan != nullptr)
    return require(scored_.contains(segment->number),
                   "a segment was trained on before it was scored");
  scored_.insert(segment->number);
  const Step step = request->checkpoint.value();
  require(versions_.empty() || (versions_[step].epochs == segment->number &&
                                (step == 0 || versions_[step - 1].epochs < segment->number)),
          "a segment was not scored by the model just before it");
}

void Invariants::check_segment_list(Step step) try {
  const Manifest manifest = read_manifest(environment_.disk, step);
  const SegmentList list = segment_list_from_json(manifest.segments);
  require(environment_.disk.has_been_damaged() ||
              list.open.size() <= environment_.scenario.toy.job.checkpoint.keep + 3,
          "the list of segments grows");
  merged_chains_ +=
      static_cast<std::uint64_t>(std::ranges::any_of(manifest.rows, [](const RowFileSet& layer) {
        return layer.files.front().name.find("merged") != std::string::npos;
      }));
  environment_.folder->on_passed(manifest.progress.epoch);
} catch (const DamagedCheckpoint&) {
  return;  // `check_checkpoint` has judged that.
}

void Invariants::on_message(const Identity& sender, LinkId link, Message message) {
  if (const auto* heartbeat = as<Heartbeat>(message);
      heartbeat != nullptr && heartbeat->term != Term::none) {
    require(
        leaders_.try_emplace(heartbeat->term, sender.supervisor).first->second == sender.supervisor,
        "one term had two masters");
  }
  check_segment_message(message);
  const auto* plan = as<Plan>(message);
  if (plan != nullptr && !plan->placement.is_empty()) {
    const Placement& first =
        views_.try_emplace(plan->placement.view, plan->placement).first->second;
    require(has_same_primaries(first, plan->placement), "one view was given two meanings");
    require(environment_.scenario.profile != FaultProfile::showers ||
                plan->placement.timeline == Timeline{1},
            "a loss that should cost no work caused a rollback");
  }
  // Network numbers the accepted end of a link right after the dialled one.
  if (const auto* push = as<Push>(message); push != nullptr && push->shard == kLeadShard) {
    pushed_from_[{successor(link), push->serial}] = push->version;
  }
  const std::optional<Step> bound = environment_.scenario.toy.job.train.max_staleness;
  if (const auto* verdict = as<PushReply>(message);
      verdict != nullptr && verdict->ordered_as && bound) {
    require(*verdict->ordered_as - 1 - pushed_from_.at({link, verdict->serial}) <= *bound,
            "an update was staler than train.max_staleness");
  }
}

void Invariants::check_checkpoint(Step step) const {
  const Toy& toy = environment_.scenario.toy;
  try {
    const Manifest manifest = read_manifest(environment_.disk, step);
    check_weights(
        LoadedWeights(SavedWeights::of_checkpoint(environment_.disk, manifest, toy.layout),
                      toy.layout, toy.row_bounds.held),
        manifest.progress);
    require(manifest.rows.size() <= toy.job.checkpoint.max_chain, "a chain is too long");
    for (std::size_t table = 0; !versions_.empty() && table < toy.layout.tables.size(); ++table) {
      const RowRun& calm = versions_[step].tables[table];
      RowChain(environment_.disk, manifest, toy.layout.tables[table])
          .scan_state({}, [&](const RowRun& run) {
            require(has_same_bytes<RowHead>(run.heads, calm.heads) &&
                        has_same_bytes<float>(run.values, calm.values),
                    fmt::format("the tables of step {} are not those of a calm run", step));
          });
    }
  } catch (const DamagedCheckpoint& damage) {
    require(environment_.disk.has_been_damaged(),
            fmt::format("a checkpoint is published although {}", damage.what()));
  }
}

void Invariants::check_weights(WeightReader&& weights, const Progress& progress) const {
  const Toy& toy = environment_.scenario.toy;
  if (versions_.empty()) {
    const std::string mistake = miscount(toy, weights, progress);
    return require(mistake.empty(), mistake);
  }
  const std::string differs =
      fmt::format("the weights of step {} are not those of a calm run", progress.step);
  require(progress.step < versions_.size(), differs);
  CalmWeights calm(toy, versions_[progress.step]);
  require(has_same_bytes(weights.dense(), calm.dense()), differs);
  std::vector<Lookup> found = all_lookups(toy);
  std::vector<Lookup> expected = found;
  weights.look_up({&found, 1});
  calm.look_up({&expected, 1});
  require(std::ranges::equal(found, expected, has_same_bytes<float>, &Lookup::rows, &Lookup::rows),
          differs);
}

LoadedWeights Invariants::exported(std::string_view folder) const {
  const Toy& toy = environment_.scenario.toy;
  return {SavedWeights::of_export(environment_.disk, folder, toy.layout), toy.layout,
          toy.row_bounds.held};
}

void Invariants::check_end(const End& end) const {
  const FaultProfile profile = environment_.scenario.profile;
  if (profile == FaultProfile::deadly_slice || profile == FaultProfile::infinite_loss) {
    const char* cause =
        profile == FaultProfile::deadly_slice ? "killed by signal 11" : "loss is not finite";
    require(end.exit_status == kFailed && end.line.find(cause) != std::string::npos,
            "the job should have failed with its first cause, and says: " + end.line);
    return require(!environment_.disk.size(kWeightsFile), "a failed job left an export");
  }
  require(end.exit_status == kFinished, "the job should have finished, and says: " + end.line);
  check_finished();
}

double Invariants::loss_of(WeightReader&& weights, std::uint64_t max_examples) const {
  const Toy& toy = environment_.scenario.toy;
  std::atomic<std::uint64_t> examples = 0;
  const std::unique_ptr<Provider> provider = make_toy_provider(toy);
  const EvalResult result =
      provider->open_evaluation()->evaluate(weights, {.max_examples = max_examples}, examples);
  return provider->score({&result.sums, 1}).at(0).value;
}

double Invariants::calm_loss(Step step) const {
  const Toy& toy = environment_.scenario.toy;
  return loss_of(CalmWeights(toy, versions_[step]), toy.job.eval.max_examples);
}

bool Invariants::is_evaluated(Step step) const {
  const EvalSpec& eval = environment_.scenario.toy.job.eval;
  if (eval.every_steps) return step % *eval.every_steps == 0;
  const std::uint64_t epochs = versions_[step].epochs;
  return eval.every_epochs && epochs > versions_[step - 1].epochs &&
         epochs % *eval.every_epochs == 0;
}

Step Invariants::last_step() const {
  const std::optional<std::uint32_t> patience = environment_.scenario.toy.job.eval.patience;
  const Step length = versions_.size() - 1;
  Step best = 0;
  std::uint32_t strikes = 0;
  for (Step step = 1; patience && step < length; ++step) {
    if (!is_evaluated(step)) continue;
    if (strikes == *patience) return step;
    const bool is_best = best == 0 || calm_loss(step) < calm_loss(best);
    strikes = is_best ? 0 : strikes + 1;
    if (is_best) best = step;
  }
  return length;
}

bool Invariants::had_no_time() const {
  return environment_.disk.read_text(kEventsFile).value_or("").find("train.max_seconds ran out") !=
         std::string::npos;
}

void Invariants::check_best(const Result& result) const {
  const Toy& toy = environment_.scenario.toy;
  const bool stops_early = toy.job.eval.patience.has_value();
  require(result.export_step == (stops_early && result.best ? result.best->step : result.steps),
          "the export is not of the step that it should be");
  const double loss = result.best ? result.best->eval.at(0).second : 0;
  if (result.best) {
    require(loss_of(exported(kBestFolder), toy.job.eval.max_examples) == loss,
            "best/ is not the model that was scored");
    if (!versions_.empty()) check_weights(exported(kBestFolder), {.step = result.best->step});
  }
  if (environment_.disk.has_been_damaged() || (environment_.disk.has_been_full() && !stops_early))
    return;
  // A job whose time has run out need not begin or finish another evaluation.
  const Step evaluated =
      had_no_time() ? read_record(environment_.disk).eval_history.step : result.steps;
  require(result.best.has_value() == (toy.evaluates_periodically() && evaluated > 0),
          "there is no best model");
  if (!result.best || versions_.empty()) return;
  const bool skips_none = stops_early || toy.job.eval.every_epochs;
  for (Step step = evaluated; skips_none && step > 0; --step) {
    if (step != result.steps && !is_evaluated(step)) continue;
    require(loss <= calm_loss(step), "an evaluation was skipped, or a better model lost");
  }
}

void Invariants::check_finished() const {
  const Toy& toy = environment_.scenario.toy;
  const std::optional<Result> result = read_result(environment_.disk);
  require(result && result->exit_status == kFinished, "result.json does not say that it finished");
  if (result->ended_by == EndedBy::max_seconds) {
    require(toy.job.train.max_seconds.has_value(), "the job ran out of time that had no limit");
  } else if (!versions_.empty()) {
    require(result->steps == last_step(), "the job did not end at the step that a calm one does");
  } else if (result->ended_by == EndedBy::early_stopping) {
    const EvalSpec& eval = toy.job.eval;
    require(eval.every_steps ? result->steps % *eval.every_steps == 0
                             : result->examples == toy.examples * result->epochs &&
                                   result->epochs % eval.every_epochs.value() == 0,
            "it stopped between evaluations");
  } else {
    require(is_finished(result->steps, result->epochs, toy.job.train), "the job ended too soon");
    require(result->steps <= toy.job.train.max_steps.value_or(result->steps),
            "it passed max_steps");
    require(
        toy.job.train.max_steps || result->examples == toy.examples * *epoch_limit(toy.job.train),
        "examples were not counted once an epoch");
  }
  require(environment_.scenario.profile != FaultProfile::calm || result->recoveries.empty(),
          "a healthy replica was blamed");
  check_best(*result);
  // Pruning has broken no chain.
  for (const Step step : list_checkpoints(environment_.disk)) check_checkpoint(step);
  require(had_no_time() || result->eval.empty() != toy.has_eval_data, "the evaluation is missing");
  require(
      result->eval.empty() || result->eval.front().second == loss_of(exported(kExportFolder), 0),
      "the parts of the evaluation do not add up to the score of the export");
  if (toy.job.eval.patience && result->best) {
    require(environment_.disk.read_text(kWeightsFile) ==
                environment_.disk.read_text(export_file(kBestFolder, kWeightsName)),
            "the export is not the best model");
  }
  // An async job's weights are told by its totals, which are those of the last step.
  if (versions_.empty() && result->export_step != result->steps) return;
  check_weights(
      exported(kExportFolder),
      {.step = result->export_step, .epoch = result->epochs, .examples = result->examples});
}

}  // namespace holdfast::sim
