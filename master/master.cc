#include "master/master.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "checkpoint/catalogue.h"
#include "core/storage/file_names.h"
#include "core/storage/lease.h"
#include "core/storage/outage.h"
#include "fault/capacity.h"

namespace holdfast {
namespace {

/// Whether a supervisor's link has only just closed, so that it may be about to call again.
bool may_call_again(const Membership& membership, Instant now) {
  return std::ranges::any_of(membership.supervisors(), [&](const auto& entry) {
    const KnownSupervisor& supervisor = entry.second;
    return supervisor.hung_up && now - *supervisor.hung_up < 5 * kHeartbeat;
  });
}

}  // namespace

Master::Master(Context& context, Console& console, MasterOptions options)
    : Actor(context),
      topology_(std::move(options.topology)),
      events_(context, console, std::move(options.clock), std::move(options.observer)),
      record_writer_(context, read_record(context.store), [this] { reconcile(); }),
      membership_(context.config.job.cluster, context.now(), topology_->workers_hold_state()),
      quorum_(read_lease(context.store).value_or(Lease{}).supervisors, context.config.lease_length,
              context.now()),
      admission_(context, events_, membership_),
      checkpointer_(
          context, events_, record_writer_, std::move(options.recipe),
          list_checkpoints(context.store),
          [this](Step step) {
            return eval_scheduler_.pins(step) || finisher_.last_step() == step ||
                   (segment_scheduler_ && segment_scheduler_->pins(step));
          },
          [this] { reconcile(); }),
      planner_(context, events_, record_writer_, membership_, checkpointer_, *topology_,
               options.replica_counts),
      straggler_policy_(context, membership_, planner_),
      recoveries_(context, events_, record_writer_, membership_, planner_),
      crash_policy_(context, events_, record_writer_, membership_, planner_),
      departures_(context, membership_, planner_, checkpointer_),
      eval_scheduler_(context, events_, record_writer_, membership_, checkpointer_,
                      [this] { reconcile(); }),
      finisher_(context, events_, membership_, planner_, checkpointer_, eval_scheduler_,
                [this] { reconcile(); }),
      monitor_(context, events_, record_writer_, membership_, planner_, checkpointer_,
               options.train_examples, std::move(options.url)),
      is_late_(context.store.size(kResultFile).has_value()) {
  if (context.config.job.data.follow) {
    expect(options.segments != nullptr, "a job that follows its data has a source of segments");
    segment_scheduler_.emplace(context, events_, record_writer_, membership_, checkpointer_,
                               std::move(options.segments), [this] { reconcile(); });
  }
  for (const ShardPlacement& shard : planner_.plan().placement.shards) {
    membership_.presume(shard.primary, context.now());
    if (shard.follower) membership_.presume(*shard.follower, context.now());
  }
  for (const GroupMember& member : planner_.plan().placement.group.members) {
    membership_.presume(member.holder, context.now(), Role::worker);
  }
}

void Master::on_message(LinkId link, Message message, Payload payload) {
  const Instant now = context_.now();
  if (const auto* hello = as<Hello>(message)) {
    greet(link, *hello);
  } else if (const auto* work = as<WorkerReport>(message)) {
    Replica* worker = membership_.hear_replica(link, now);
    if (worker == nullptr || !hear(*worker, *work)) return;
  } else if (const auto* serving = as<ServerReport>(message)) {
    if (Replica* server = membership_.hear_replica(link, now)) hear(*server, *serving);
  } else if (const auto* report = as<SupervisorReport>(message)) {
    KnownSupervisor* supervisor = membership_.hear_supervisor(link, now);
    if (supervisor == nullptr || !hear(*supervisor, *report)) return;
  } else if (!finisher_.received(link, message, std::move(payload))) {
    return;
  }
  reconcile_soon();
}

void Master::greet(LinkId link, const Hello& hello) {
  if (!admission_.admit(link, hello)) return;
  context_.send(link, heartbeat());
  if (!hello.identity.name || result_writer_) return;
  const Replica& replica = membership_.replicas().at(*hello.identity.name);
  if (!replica.quarantined_at) recoveries_.on_return(replica.identity);
  send_plan(replica);
}

void Master::send_plan(const Replica& replica) {
  if (planner_.plan().revision == Revision::none) return;
  order_save(replica);
  context_.send(replica.link, planner_.plan_for(replica.identity.incarnation));
}

void Master::order_save(const Replica& replica) {
  if (replica.name().role == Role::ps ||
      planner_.plan().placement.group.rank_of(replica.identity.incarnation) == 0) {
    context_.send(replica.link, checkpointer_.order());
  }
}

bool Master::hear(Replica& replica, const WorkerReport& report) {
  EvaluationReport before = std::move(replica.work.evaluation);
  const bool is_same_task = before.task == report.evaluation.task;
  const bool has_output = report.evaluation.output.has_value();
  const bool has_evaluated =
      has_output || (report.evaluation.is_done && (!before.is_done || !is_same_task));
  const GroupReport& group = replica.work.group;
  const bool has_team_news = replica.work.team && report.team != replica.work.team;
  const bool has_news = report.ready != replica.work.ready || has_evaluated || has_team_news ||
                        report.group.is_whole != group.is_whole ||
                        report.group.has_caught_up != group.has_caught_up ||
                        report.group.has_failed || !report.bad_input.empty();
  if (has_team_news) planner_.touch();
  if (has_team_news && !report.team) {
    events_.warn(fmt::format("teams keep failing for {}, which now pushes alone; its log says why",
                             describe(replica.identity)));
  }
  if (!group.gpu.empty() && report.group.gpu.empty()) {
    events_.warn(fmt::format(
        "NCCL keeps failing for {}, so gradients now pass through the hosts; its log says why",
        describe(replica.identity)));
  }
  replica.work = report;
  // A worker that is late may miss files that were rightly deleted.
  const std::optional<Segment>& segment = planner_.plan().segment;
  if (report.segment && (!segment || segment->number != report.segment))
    replica.work.bad_input.clear();
  // The output comes once for each request, and heartbeats go without.
  if (is_same_task && !has_output) replica.work.evaluation.output = std::move(before.output);
  monitor_.hear(replica);
  planner_.saw(report.revision);
  return has_news;
}

void Master::hear(Replica& replica, const ServerReport& report) {
  replica.serving = report;
  planner_.saw(report.revision);
}

bool Master::hear(KnownSupervisor& supervisor, const SupervisorReport& report) {
  if (report.save_requests > supervisor.report.save_requests) checkpointer_.demand();
  supervisor.report = report;
  has_heard_own_supervisor_ |=
      supervisor.identity.incarnation == context_.config.hello.identity.supervisor;
  for (const ReplicaName name : report.retired) {
    membership_.retire(name, supervisor.identity.incarnation);
  }
  for (const Death& death : report.deaths) crash_policy_.on_death(death, supervisor);
  if (supervisor.identity.is_chief) stop_for_signal(report.stop_signal);
  return !report.deaths.empty() || report.stop_signal != 0;
}

void Master::on_close(LinkId link, std::string_view why) {
  if (!finisher_.closed(link, why)) membership_.hung_up(link, context_.now());
  reconcile_soon();
}

Heartbeat Master::heartbeat() const {
  return {.step = monitor_.status().step,
          .term = context_.config.term,
          .supervisors = quorum_.supervisors(),
          .is_cut_off = quorum_.offers_lease() && !result_writer_};
}

void Master::on_tick() {
  const Instant now = context_.now();
  quorum_.update(membership_, now);
  if (now >= next_heartbeat_) {
    next_heartbeat_ = now + kHeartbeat - (kTick / 2);
    for (const LinkId link : membership_.links()) context_.send(link, heartbeat());
  }
  if (!result_writer_ && !is_late_) {
    if (monitor_.is_asked_to_stop()) begin_to_stop(kStopped, "`holdfast stop` was run");
    watch_clock();
    if (!quorum_.is_waiting()) review_replicas();
  }
  reconcile();
  // Its successor must learn from the record which replicas have left with this host.
  const bool is_on_record =
      record_writer_.is_durable(record_writer_.latest()) || !record_writer_.error().empty();
  if (!is_late_ && !stop_ && !result_writer_ && is_on_record && is_orphaned()) {
    context_.log("leaves its place to another host, since its supervisor is gone");
    context_.runtime.exit(kFinished);
  }
}

void Master::stop_for_signal(std::int32_t signal) {
  if (signal == SIGINT) begin_to_stop(kInterrupted, "it was interrupted (Ctrl-C)");
  if (signal == SIGTERM) begin_to_stop(kStopped, "it got SIGTERM");
}

void Master::review_replicas() {
  membership_.check(context_.now());
  // The last master's host is probably lost, and if there are other copies nobody need wait for it.
  const auto is_missing = [](const Replica& replica) {
    return replica.is_presumed && replica.is_present();
  };
  const auto has_missing = [&](const auto& entry) { return is_missing(entry.second); };
  if (quorum_.has_been_found() && std::ranges::any_of(membership_.replicas(), has_missing) &&
      planner_.keeps_state_without(is_missing)) {
    for (auto& [name, replica] : membership_.replicas()) {
      if (is_missing(replica))
        membership_.give_up(replica, "did not call the new master", replica.heard);
    }
  }
  const Overview seen = overview();
  const StragglerPolicy::Changes changes = straggler_policy_.review(seen);
  for (const ReplicaFailure& loss : changes.quarantined) recoveries_.on_loss(loss, seen.reached);
  for (const Identity& identity : changes.returned) recoveries_.on_return(identity);
}

void Master::stop_if_everyone_leaves() {
  std::int32_t signal = 0;
  for (const auto& [incarnation, supervisor] : membership_.supervisors()) {
    if (supervisor.link == LinkId::none) continue;
    signal = supervisor.report.stop_signal;
    if (signal == 0) return;
  }
  if (has_heard_own_supervisor_) stop_for_signal(signal);
}

bool Master::is_orphaned() const {
  const auto& supervisors = membership_.supervisors();
  return (has_heard_own_supervisor_ || membership_.awake_for() > context_.config.timeout()) &&
         !supervisors.empty() && !supervisors.contains(context_.config.hello.identity.supervisor);
}

Overview Master::overview() const {
  return {planner_.plan(), membership_, context_.config.job.train, eval_scheduler_.early_end()};
}

void Master::reconcile_soon() {
  if (reconcile_limiter_.grant(membership_.replicas().size(), context_.now())) return reconcile();
  // A loss must be on record before the replica can come back.
  if (!is_late_ && !result_writer_ && membership_.has_losses()) handle_losses(overview());
}

void Master::reconcile() {
  if (is_late_) return context_.runtime.exit(kFinished);
  if (result_writer_) return result_writer_->advance();
  // Who can be spared is known only once all have had the time to call.
  const bool knows_who_stays =
      quorum_.has_been_found() && !may_call_again(membership_, context_.now());
  if (knows_who_stays) stop_if_everyone_leaves();
  do {
    handle_losses(overview());
  } while (!stop_ && knows_who_stays && departures_.advance());

  if (!stop_) eval_scheduler_.advance(overview(), finisher_.last_step());
  if (segment_scheduler_) {
    stop_ ? segment_scheduler_->note_checkpoints()
          : segment_scheduler_->advance(overview(), finisher_.has_begun());
    planner_.set_segment(segment_scheduler_->segment());
    monitor_.set_backlog(segment_scheduler_->backlog());
  }
  planner_.set_limit(limit());
  const Overview seen = overview();
  monitor_.observe(seen);
  std::optional<Result> result = find_failure(seen);
  if (!result) result = finisher_.advance(seen);
  // The demand may have been met by a step that the fullest server had already passed.
  if (is_full_ && checkpointer_.is_met(stop_->checkpoint) && !checkpointer_.has_failed() &&
      seen.is_whole && checkpointer_.newest() < nearest_standstill(seen)) {
    stop_->checkpoint = checkpointer_.demand();
  }
  if (!result && stop_ && !checkpointer_.is_publishing() &&
      (checkpointer_.is_met_or_timed_out(stop_->checkpoint) || !planner_.keeps_state())) {
    result = stop_->result;
  }
  if (result) return end(std::move(*result));

  send_decisions(seen);
  recoveries_.advance(seen);
  monitor_.show(seen, activity(seen), eval_scheduler_.activity());
  record_writer_.flush();
  events_.flush();
}

Limit Master::limit() const {
  if (finisher_.last_step()) return {.steps = 0};
  Limit limit = segment_scheduler_ ? segment_scheduler_->limit() : eval_scheduler_.limit();
  if (!is_full_) return limit;
  // The tables must not go on growing while they are saved.
  const Step standstill = nearest_standstill(overview());
  limit.steps = std::min(standstill, limit.steps.value_or(standstill));
  return limit;
}

Activity Master::activity(const Overview& overview) const {
  if (stop_) return {{Activity::Kind::stopping}, "saving before it stops"};
  if (Activity ending = finisher_.activity(); !ending.is_training() || !overview.is_at_limit)
    return ending;
  if (segment_scheduler_) return segment_scheduler_->activity();
  return eval_scheduler_.activity().value_or(
      Activity{{Activity::Kind::saving_to_evaluate}, "saving this step to evaluate it"});
}

void Master::watch_clock() {
  const TrainSpec& train = context_.config.job.train;
  if (!train.max_seconds || seconds_run() < *train.max_seconds) return;
  if (train.on_max_seconds == OutOfTime::finish) {
    finisher_.cut_short();
  } else if (!finisher_.has_begun()) {
    begin_to_stop(kStopped, "train.max_seconds have passed");
  }
}

bool Master::is_in_overtime() const {
  const Job& job = context_.config.job;
  if (!job.train.max_seconds) return false;
  const double grace = std::max(*job.train.max_seconds / 10, job.cluster.timeout_seconds);
  return seconds_run() > *job.train.max_seconds + grace;
}

void Master::handle_losses(const Overview& overview) {
  for (const ReplicaFailure& loss : membership_.take_losses()) {
    crash_policy_.on_loss(loss);
    recoveries_.on_loss(loss, overview.reached);
  }
  for (const auto& [supervisor, restart] : membership_.take_restarts()) {
    context_.send(supervisor, restart);
  }
  for (const LinkId link : membership_.take_dead_links()) context_.runtime.close(link);
}

void Master::send_decisions(const Overview& overview) {
  // A checkpoint published now could prune the one that a proposed timeline starts from.
  const bool has_order =
      !planner_.is_proposing() && checkpointer_.advance(overview, planner_.plan().placement.view);
  const bool has_plan = planner_.advance(overview);
  for (const auto& [name, replica] : membership_.replicas()) {
    if (has_plan) {
      send_plan(replica);
    } else if (has_order) {
      order_save(replica);
    }
  }
}

std::optional<Result> Master::find_failure(const Overview& overview) {
  const int bad_input = record_writer_.record().began ? kFailed : kBadInput;
  for (const ShardReport* shard : overview.shards) {
    if (shard != nullptr && !shard->failure.empty()) {
      return Result{.exit_status = kFailed, .error = shard->failure};
    }
  }
  if (std::optional<std::string> data_error = crash_policy_.check_data_errors(overview)) {
    begin_to_stop(overview.reached > planner_.plan().placement.origin ? kFailed : bad_input,
                  std::move(*data_error));
  }
  // A model that is fully trained is exported all the same.
  if (auto full = find_full_server(membership_);
      full && !overview.is_finished && !finisher_.has_begun()) {
    if (full->is_loading) {
      return Result{.exit_status = kFailed, .error = std::move(full->message), .resumable = true};
    }
    is_full_ = true;
    begin_to_stop(kFailed, std::move(full->message));
  }
  if (const std::string& failure = eval_scheduler_.failure(); !failure.empty()) {
    begin_to_stop(tells_of_outage(failure) ? kStopped : kFailed, failure);
  }
  if (segment_scheduler_ && !segment_scheduler_->failure().empty()) {
    begin_to_stop(kFailed, segment_scheduler_->failure());
  }
  if (std::optional<std::string> cause = crash_policy_.advance(overview)) {
    if (std::optional<Result> exported = settle_for_export(*cause)) return exported;
    return Result{.exit_status = kFailed, .error = std::move(*cause)};
  }
  const bool is_damaged = std::ranges::any_of(overview.shards, [](const ShardReport* shard) {
    return shard != nullptr && !shard->damage.empty();
  });
  if (is_damaged || !planner_.keeps_state()) {
    if (auto loss = checkpointer_.loss_of_all()) return Result{bad_input, std::move(*loss)};
  }
  if (const std::optional<std::string> stall = monitor_.stall()) {
    if (std::optional<Result> exported = settle_for_export(*stall)) return exported;
    if (stop_) return stop_->result;
    begin_to_stop(kStopped, *stall);
  }
  // The user has been told of the best model, and its write must not race the end.
  if (!is_in_overtime() || eval_scheduler_.owes_best()) return std::nullopt;
  return settle_for_export("train.max_seconds ran out while " + finisher_.activity().text);
}

std::optional<Result> Master::settle_for_export(const std::string& trouble) {
  std::optional<Result> result = finisher_.result_so_far();
  if (result && result->error.empty()) {
    events_.warn(trouble + "; the model is exported, so the job ends without that");
  }
  return result;
}

void Master::begin_to_stop(int exit_status, std::string reason) {
  if (stop_) return;
  context_.log("stopping: " + reason);
  stop_ = {.result = {.exit_status = exit_status, .error = std::move(reason), .resumable = true},
           .checkpoint = checkpointer_.demand()};
}

void Master::end(Result result) {
  recoveries_.report_all();
  // The checks before step 1 refuse such a schedule wherever they can tell how long the job is.
  if (const Step late = result.steps - (result.steps / 20);
      late > 1 && !context_.config.job.eval.patience &&
      learning_rate_of(context_.config.job, late) == 0) {
    events_.warn(fmt::format(
        "optimizer.learning_rate was 0 by step {} of {}, so the steps after that learnt nothing",
        late, result.steps));
  }
  result.best = record_writer_.record().eval_history.exported;
  result.examples_per_second = monitor_.examples_per_second();
  for (const LostReplica& lost : record_writer_.record().lost_replicas) {
    result.recoveries.push_back(lost.recovery);
  }
  result_writer_.emplace(context_, events_, membership_, record_writer_.close(), std::move(result),
                         monitor_.sum_up(), checkpointer_.newest());
}

}  // namespace holdfast
