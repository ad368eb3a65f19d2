#include "master/finale.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "compute/cpu/vector.h"
#include "model/export.h"
#include "report/files.h"

namespace holdfast {
namespace {

/// Writes each tensor straight from the shards that hold it. Throws Error.
void export_model(Store& store, const Charter& charter, std::span<const Payload> shards) {
  const std::string header = safetensors_header(charter.layout);
  std::vector<Bytes> parts{std::as_bytes(std::span(header))};
  for (const Parameter& tensor : charter.layout.tensors) {
    const FloatRange wanted{.offset = tensor.offset, .count = element_count(tensor.shape)};
    for (std::size_t shard = 0; shard < shards.size(); ++shard) {
      const FloatRange held = charter.blocks.range_of(shard_at(shard), shards.size());
      const std::size_t begin = std::max(wanted.offset, held.offset);
      const std::size_t end = std::min(wanted.end(), held.end());
      if (begin >= end) continue;
      const auto values = shards[shard].values().subspan(begin - held.offset, end - begin);
      if (!all_finite(values)) throw Error(fmt::format("{} is not finite", tensor.name));
      parts.push_back(std::as_bytes(values));
    }
  }
  store.write(kWeightsFile, parts, Durability::synced);
  store.write_text(kModelFile, model_json(charter.job), Durability::synced);
}

}  // namespace

Finale::Finale(Context& context, Journal& journal, const Membership& membership,
               const Planner& planner, Checkpointer& checkpointer, std::function<void()> on_change)
    : context_(context),
      journal_(journal),
      membership_(membership),
      planner_(planner),
      checkpointer_(checkpointer),
      on_change_(std::move(on_change)) {}

std::optional<Result> Finale::advance(const Overview& overview) {
  if (stage_ < Stage::writing && !(overview.is_whole && overview.is_finished)) {
    stage_ = Stage::training;
    shards_.reset();
    return std::nullopt;
  }
  if (stage_ == Stage::training) {
    last_checkpoint_ = checkpointer_.demand();
    stage_ = Stage::saving;
  }
  if (stage_ == Stage::saving && checkpointer_.is_met(last_checkpoint_)) stage_ = Stage::pulling;
  if (stage_ == Stage::pulling) pull_weights(overview);
  if (stage_ == Stage::evaluating) await_evaluation();
  return stage_ == Stage::over ? std::optional(result_) : std::nullopt;
}

void Finale::pull_weights(const Overview& overview) {
  const Placement& placement = planner_.plan().placement;
  if (!shards_ || shards_->view() != placement.view) {
    shards_.emplace(context_, placement).pull(overview.step());
  }
  shards_->redial();
  if (shards_->is_pulled()) write_export();
}

void Finale::write_export() {
  stage_ = Stage::writing;
  const Progress& progress = shards_->answers().front().progress;
  result_ = {.steps = progress.step, .epochs = progress.epoch, .examples = progress.examples};
  const std::vector<Payload> weights(shards_->weights().begin(), shards_->weights().end());
  context_.runtime.run(
      Background::bulk_io,
      [&context = context_, weights] { export_model(context.store, context.charter, weights); },
      [this](const std::exception_ptr& error) {
        shards_.reset();
        stage_ = error || context_.charter.job.data.eval.empty() ? Stage::over : Stage::evaluating;
        if (error) {
          result_ = {.exit_status = kFailed,
                     .error = "the model could not be exported: " + message_of(error),
                     .resumable = true};
        } else {
          journal_.say("exported " + context_.store.locate(kWeightsFile));
          journal_.note("export", {{"step", result_.steps}});
        }
        on_change_();
      });
}

void Finale::await_evaluation() {
  for (const auto& [name, replica] : membership_.replicas()) {
    if (replica.work.evaluation.empty()) continue;
    EventFields fields{{"step", result_.steps}};
    for (const MetricValue& metric : replica.work.evaluation) {
      result_.eval.emplace_back(metric.name, metric.value);
      fields.emplace_back(metric.name, metric.value);
    }
    journal_.note("evaluation", fields);
    stage_ = Stage::over;
    return;
  }
  const Replica* evaluator = choose_evaluator();
  if (evaluator == nullptr) {
    evaluating_ = "waiting for a worker to evaluate the model";
    return;
  }
  evaluating_ = fmt::format("evaluating: {} has done {}", describe(evaluator->identity),
                            counted(evaluator->work.evaluated, "example"));
  if (std::exchange(asked_on_, evaluator->link) != asked_on_) context_.send(asked_on_, Evaluate{});
}

const Replica* Finale::choose_evaluator() const {
  const Replica* best = nullptr;
  const auto merit = [&](const Replica& replica) {
    return std::tuple(replica.link == asked_on_, replica.name().role == Role::evaluator,
                      !replica.benched_at, replica.work.ready);
  };
  for (const auto& [name, replica] : membership_.replicas()) {
    if (name.role == Role::ps || !replica.is_responsive(context_.now())) continue;
    if (best == nullptr || merit(replica) > merit(*best)) best = &replica;
  }
  return best;
}

std::string Finale::activity() const {
  switch (stage_) {
    case Stage::training:
      return "";
    case Stage::saving:
      return "writing the last checkpoint";
    case Stage::pulling:
      return "waiting for the final weights from the servers";
    case Stage::writing:
      return "writing " + context_.store.locate(kWeightsFile);
    case Stage::evaluating:
    case Stage::over:
      break;
  }
  return evaluating_;
}

bool Finale::received(LinkId link, Message message, Payload payload) {
  return shards_ && shards_->received(link, message, std::move(payload));
}

bool Finale::closed(LinkId link, std::string_view why) {
  return shards_ && shards_->closed(link, why);
}

}  // namespace holdfast
