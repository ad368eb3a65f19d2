#include "worker/worker.h"

#include <fmt/format.h>

namespace holdfast {
namespace {

std::string describe(const HeldLanes& lanes) {
  std::vector<std::size_t> numbers;
  numbers.reserve(lanes.own.size());
  for (const LaneId lane : lanes.own) numbers.push_back(index_of(lane));
  return fmt::format("holds lanes [{}]", fmt::join(numbers, ", "));
}

}  // namespace

Worker::Worker(Context& context, const Workload& workload,
               const WorkerStrategy::Make& make_strategy)
    : Actor(context),
      master_(context),
      evaluator_(context, workload.provider, plan_, workload.wake, [this] { report(); }) {
  if (context.config.hello.identity.name->role == Role::worker) {
    runner_.emplace(context, workload, [this] { on_runner_idle(); });
    strategy_ = make_strategy(context, [this] { advance(); });
  } else {
    report_.ready = true;
  }
}

void Worker::on_message(LinkId link, Message message, Payload payload) {
  if (master_.received(link, message)) {
    on_master_message(message, payload);
  } else if (shards_ && shards_->received(link, message, payload)) {
    if (const auto* reply = as<PushReply>(message)) trainer_->on_push_reply(*reply);
  } else if (!evaluator_.server_rows().received(link, message, payload) && strategy_) {
    strategy_->received(link, message, payload);
  }
  advance();
}

void Worker::on_master_message(Message message, const Payload& payload) {
  if (const auto* plan = as<Plan>(message)) {
    adopt(*plan);
    // If the work kills this process, the master knows that it was alive to take it.
    report();
  } else if (const auto* order = as<SaveOrder>(message); order != nullptr && strategy_) {
    strategy_->order_save(*order);
  } else if (const auto* request = as<Evaluate>(message)) {
    evaluator_.take(*request, payload);
  } else if (const auto* end = as<End>(message)) {
    context_.log(end->line);
    context_.runtime.exit(kFinished);
  }
}

void Worker::adopt(const Plan& plan) {
  const Plan before = std::exchange(plan_, plan);
  if (!strategy_) return;
  const bool lanes_changed = plan.lanes != before.lanes;
  if (lanes_changed) context_.log(describe(plan.lanes));
  const bool segment_changed = plan.segment != before.segment;
  if (segment_changed) runner_->use_segment(plan.segment);
  if (lanes_changed || segment_changed || plan.placement.view != before.placement.view)
    runner_->stopwatch().discard_step();
  strategy_->adopt(plan_);

  if (shards_ && shards_->view() == plan.placement.view) {
    shards_->ask_about(plan.lanes);
    if (lanes_changed || segment_changed || plan.limit != before.limit) trainer_->replan();
    return;
  }
  runner_->abandon();
  trainer_.reset();
  shards_.reset();
  const std::optional<Blocks> served = strategy_->served_blocks(plan.placement);
  if (plan.placement.is_empty() || !served) return;
  shards_.emplace(context_, plan.placement, *served);
  shards_->ask_about(plan.lanes);
  trainer_ = strategy_->make_trainer(
      {.context = context_, .plan = plan_, .shards = *shards_, .runner = *runner_});
}

void Worker::on_runner_idle() {
  advance();
  if (!runner_->is_usable()) report();
}

void Worker::advance() {
  evaluator_.server_rows().advance(plan_.placement.view);
  if (!report_.ready && is_ready()) report();
  if (!trainer_) return;
  runner_->exchange(*shards_);
  trainer_->advance();
  // A task that has just begun may have its slices and rows already.
  runner_->exchange(*shards_);
  if (strategy_->take_news()) report();
}

bool Worker::is_ready() const { return !runner_ || (runner_->is_ready() && strategy_->is_ready()); }

void Worker::on_close(LinkId link, std::string_view why) {
  if (strategy_) strategy_->closed(link, why);
  evaluator_.server_rows().closed(link, why);
  // If a server has died, the master wants to know at once how far training had come.
  if (!master_.closed(link, why) && shards_ && shards_->closed(link, why)) report();
  on_tick();
}

void Worker::on_tick() {
  if (shards_ && shards_->redial()) trainer_->push_again();
  if (strategy_) strategy_->on_tick();
  advance();
  if (master_.report_is_due()) report();
}

void Worker::report() {
  report_.busy_for = {};
  if (runner_) runner_->describe(report_);
  report_.ready = report_.ready || is_ready();
  report_.revision = plan_.revision;
  report_.view = plan_.placement.view;
  report_.version = trainer_ ? trainer_->version() : 0;
  report_.unreachable = shards_ ? shards_->unreachable() : std::nullopt;
  evaluator_.describe(report_);
  if (strategy_) strategy_->describe(report_);
  master_.report(report_);
  if (ServerReport* led = strategy_ ? strategy_->report_as_leader() : nullptr) {
    master_.report(*led);
  }
}

}  // namespace holdfast
