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

Worker::Worker(Context& context, Workload workload, const GroupSeat::Maker& make_seat)
    : Actor(context), master_(context), evaluator_(context, workload, [this] { report(); }) {
  if (context.charter.hello.identity.name->role == Role::worker) {
    if (HostTeam::suits(context.charter)) team_.emplace(context, [this] { advance(); });
    engine_.emplace(context, std::move(workload), [this] { on_engine_idle(); });
    if (make_seat) seat_ = make_seat([this] { advance(); });
  } else {
    report_.ready = true;
  }
}

void Worker::on_message(LinkId link, Message message, Payload payload) {
  if (master_.received(link)) {
    obey(message);
  } else if (shards_ && shards_->received(link, message, payload)) {
    if (const auto* verdict = as<Verdict>(message)) trainer_->on_verdict(*verdict);
  } else if (seat_) {
    seat_->received(link, message, std::move(payload));
  } else if (team_) {
    team_->exchange().received(link, message, std::move(payload));
  }
  advance();
}

void Worker::obey(Message message) {
  if (const auto* plan = as<Plan>(message)) {
    adopt(*plan);
    // If the work kills this process, the master knows that it was alive to take it.
    report();
  } else if (const auto* order = as<SaveOrder>(message); order != nullptr && seat_) {
    seat_->order_save(*order);
  } else if (const auto* request = as<Evaluate>(message)) {
    evaluator_.take(*request);
  } else if (const auto* end = as<End>(message)) {
    context_.log(end->line);
    context_.runtime.exit(kFinished);
  }
}

void Worker::adopt(const Plan& plan) {
  const bool lanes_changed = plan.lanes != plan_.lanes;
  if (lanes_changed) context_.log(describe(plan.lanes));
  const bool limit_changed = plan.limit != plan_.limit;
  if (engine_ && (lanes_changed || plan.placement.view != plan_.placement.view)) {
    engine_->discard_timing();
  }
  plan_ = plan;
  if (seat_) seat_->adopt(plan_);
  if (team_) team_->adopt(plan_);

  if (shards_ && shards_->view() == plan.placement.view) {
    shards_->ask_about(plan.lanes);
    if (lanes_changed || limit_changed) trainer_->replan();
    return;
  }
  if (engine_) engine_->abandon();
  trainer_.reset();
  shards_.reset();
  if (!engine_ || plan.placement.is_empty()) return;
  if (seat_ && !plan.placement.group.rank_of(context_.charter.self())) return;
  shards_.emplace(context_, plan.placement, context_.charter.served_blocks());
  shards_->ask_about(plan.lanes);
  const Trainer::Parts parts{.context = context_,
                             .plan = plan_,
                             .shards = *shards_,
                             .engine = *engine_,
                             .team = team_ ? &*team_ : nullptr};
  if (seat_) {
    trainer_ = seat_->make_trainer(parts);
  } else {
    trainer_ = context_.charter.job.train.mode == Mode::sync ? make_sync_trainer(parts)
                                                             : make_async_trainer(parts);
  }
}

void Worker::on_engine_idle() {
  advance();
  if (!engine_->is_usable()) report();
}

void Worker::advance() {
  if (!report_.ready && is_ready()) report();
  if (!trainer_) return;
  engine_->exchange(*shards_);
  trainer_->advance();
  if (seat_ && seat_->take_news()) report();
  if (team_ && team_->report() != report_.team) report();
}

bool Worker::is_ready() const {
  return !engine_ || (engine_->is_ready() && (!seat_ || seat_->is_ready()));
}

void Worker::on_close(LinkId link, std::string_view why) {
  if (seat_) seat_->closed(link, why);
  if (team_) team_->exchange().closed(link, why);
  // If a server has died, the master wants to know at once how far training had come.
  if (!master_.closed(link, why) && shards_ && shards_->closed(link, why)) report();
  on_tick();
}

void Worker::on_tick() {
  if (shards_ && shards_->redial()) trainer_->push_again();
  if (seat_) seat_->on_tick();
  if (team_) team_->exchange().on_tick();
  advance();
  if (master_.report_is_due()) report();
}

void Worker::report() {
  report_.busy_for = {};
  if (engine_) engine_->describe(report_);
  report_.ready = report_.ready || is_ready();
  report_.revision = plan_.revision;
  report_.view = plan_.placement.view;
  report_.version = trainer_ ? trainer_->version() : 0;
  report_.unreachable = shards_ ? shards_->unreachable() : std::nullopt;
  evaluator_.describe(report_);
  if (seat_) seat_->describe(report_.group);
  if (team_) report_.team = team_->report();
  master_.report(report_);
  if (const ServerReport* shard = seat_ ? seat_->report_as_leader() : nullptr)
    master_.report(*shard);
}

}  // namespace holdfast
