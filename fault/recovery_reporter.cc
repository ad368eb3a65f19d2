#include "fault/recovery_reporter.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/base/text.h"

namespace holdfast {
namespace {

/// How long a supervisor gets to say what really happened.
constexpr Duration kTimeToConfirm = std::chrono::milliseconds(500);
/// The record and result.json keep the newest losses; events.jsonl has them all.
constexpr std::size_t kMostLostReplicas = 1000;

std::string who(const Recovery& recovery) {
  return describe({.name = recovery.name, .host = recovery.host});
}

}  // namespace

RecoveryReporter::RecoveryReporter(Context& context, EventLog& event_log,
                                   RecordWriter& record_writer, const Membership& membership,
                                   const Planner& planner)
    : context_(context),
      events_(event_log),
      record_writer_(record_writer),
      membership_(membership),
      planner_(planner) {
  const std::vector<LostReplica>& lost_replicas = record_writer.record().lost_replicas;
  for (std::size_t number = 0; number < lost_replicas.size(); ++number) {
    const LostReplica& lost = lost_replicas[number];
    if (lost.is_reported) continue;
    open_.push_back({.incarnation = lost.incarnation,
                     .number = number,
                     .since = context.now(),
                     .opened = context.now(),
                     .is_guess = !lost.is_counted,
                     .had_work = lost.recovery.name.role != Role::master,
                     .timeline = planner.plan().placement.timeline,
                     .step = lost.recovery.step});
  }
}

void RecoveryReporter::on_loss(const ReplicaFailure& loss, Step reached) {
  const Incarnation incarnation = loss.identity.incarnation;
  if (const auto known = record_writer_.record().find_lost(incarnation)) return amend(*known, loss);

  std::vector<LostReplica>& lost_replicas = record_writer_.change().lost_replicas;
  if (lost_replicas.size() == kMostLostReplicas) {
    if (!open_.empty() && open_.front().number == dropped_) {
      report(open_.front());
      open_.erase(open_.begin());
    }
    lost_replicas.erase(lost_replicas.begin());
    ++dropped_;
  }
  const Plan& plan = planner_.plan();
  if (const MasterRecord& record = record_writer_.record();
      record.last_seen_in == plan.placement.timeline) {
    reached = std::max(reached, record.last_seen_at);
  }
  OpenLoss open{.incarnation = incarnation,
                .number = dropped_ + lost_replicas.size(),
                .since = loss.since,
                .opened = context_.now(),
                .is_guess = loss.is_guess,
                .has_moved = loss.has_moved,
                .timeline = plan.placement.timeline,
                .step = reached};
  // A replica that this master has never heard was lost with the last one.
  for (const OpenLoss& other : open_) {
    if (other.has_moved && loss.since <= other.opened)
      open.since = std::min(open.since, other.since);
  }
  if (plan.revision != Revision::none && !loss.has_moved)
    open.first_plan = successor(plan.revision);
  const std::span<const LaneId> lanes = planner_.lane_assignment().lanes_of(incarnation);
  open.lanes.assign(lanes.begin(), lanes.end());
  // A new master does not know who held the lanes.
  const bool may_have_lanes =
      loss.identity.name->role == Role::worker && planner_.lane_assignment().owners().empty();
  open.had_work = loss.has_moved || !open.lanes.empty() || may_have_lanes ||
                  copies_on(plan.placement, incarnation) > 0 ||
                  plan.placement.group.rank_of(incarnation);
  open_.push_back(std::move(open));
  lost_replicas.push_back({.incarnation = incarnation,
                           .recovery = {.name = *loss.identity.name,
                                        .host = loss.identity.host,
                                        .cause = loss.cause,
                                        .step = reached}});
  context_.log(fmt::format("{} {}", describe(loss.identity), loss.cause));
}

void RecoveryReporter::amend(std::size_t index, const ReplicaFailure& loss) {
  if (loss.is_guess) return;
  const auto open = std::ranges::find(open_, index + dropped_, &OpenLoss::number);
  if (open != open_.end()) open->is_guess = false;
  if (record_writer_.record().lost_replicas[index].recovery.cause == loss.cause) return;
  Recovery& recovery = record_writer_.change().lost_replicas[index].recovery;
  recovery.cause = loss.cause;
  if (open != open_.end()) return;
  events_.say(fmt::format("{} {}", who(recovery), loss.cause));
  events_.note("lost", recovery.name, {{"cause", loss.cause}});
}

void RecoveryReporter::on_return(const Identity& identity) {
  const std::optional<std::size_t> index = record_writer_.record().find_lost(identity.incarnation);
  if (!index) return;
  const bool was_reported = record_writer_.record().lost_replicas[*index].is_reported;
  record_writer_.change().lost_replicas[*index].incarnation = Incarnation::none;
  if (was_reported) events_.say(describe(identity) + " is back");
  events_.note("returned", *identity.name, {});
}

void RecoveryReporter::advance(const Overview& overview) {
  std::erase_if(open_, [&](OpenLoss& open) {
    follow(open, overview);
    const bool awaits_confirmation = context_.now() - open.opened < kTimeToConfirm;
    if (!open.paused || (awaits_confirmation && (open.is_guess || !overview.is_whole)))
      return false;
    report(open);
    return true;
  });
}

void RecoveryReporter::follow(OpenLoss& open, const Overview& overview) {
  if (open.had_work && open.paused) return;
  const Plan& plan = planner_.plan();
  const bool has_trained = open.recovered_by && overview.is_whole &&
                           (overview.trained_under >= *open.recovered_by || overview.is_finished ||
                            overview.is_at_limit);
  if (open.first_plan == Revision::none) open.first_plan = plan.revision;
  for (const ShardReport* shard : overview.shards) {
    if (shard == nullptr || open.first_plan == Revision::none ||
        shard->trained_under < open.first_plan)
      continue;
    open.longest_standstill = std::max(open.longest_standstill, shard->paused_for);
  }
  // Reports lag a little, so the step at which training stopped is known only now.
  if (!has_trained && overview.timeline == open.timeline) {
    open.step = std::max(open.step, overview.reached);
  }
  if (!open.had_work || record_writer_.record().ended) {
    open.paused = Duration{};
  } else if (has_trained && open.has_moved && overview.timeline == open.timeline) {
    // Only the shards know whether training went on without a master.
    open.paused = open.longest_standstill;
  } else if (has_trained) {
    open.paused = std::max(context_.now() - open.since, open.longest_standstill);
  } else if (!planner_.is_complete()) {
    open.recovered_by.reset();
  } else if (!open.recovered_by) {
    open.recovered_by = plan.revision;
    open.remedy = remedy_for(open);
  }
}

std::string RecoveryReporter::remedy_for(const OpenLoss& open) {
  const Plan& plan = planner_.plan();
  Recovery& recovery = lost_replica_of(open).recovery;
  if (open.has_moved) return "it moved to " + context_.config.hello.identity.host;
  const bool is_server = recovery.name.role == Role::ps;
  const bool went_back = plan.placement.timeline != open.timeline;
  if (is_server && !went_back) return "the other copy of its parameters went on";
  if (went_back && (is_server || planner_.topology().workers_hold_state())) {
    const Step origin = plan.placement.origin;
    recovery.steps_replayed = open.step - std::min(open.step, origin);
    return fmt::format("went back to step {} and replays {}", origin,
                       counted(recovery.steps_replayed, "step"));
  }
  std::set<std::uint32_t> takers;
  for (const LaneId lane : open.lanes) {
    if (const Replica* taker = membership_.find(planner_.lane_assignment().owner_of(lane))) {
      takers.insert(taker->name().index);
    }
  }
  if (takers.empty()) return "";
  if (takers == std::set{recovery.name.index}) return "it took its slices up again";
  return fmt::format("worker{} {} took its slices", takers.size() > 1 ? "s" : "",
                     fmt::join(takers, ", "));
}

void RecoveryReporter::report_all() {
  for (const OpenLoss& open : open_) report(open);
  open_.clear();
}

void RecoveryReporter::report(const OpenLoss& open) {
  LostReplica& lost = lost_replica_of(open);
  lost.is_reported = true;
  Recovery& recovery = lost.recovery;
  recovery.step = open.step;
  const Duration paused = open.paused.value_or(context_.now() - open.since);
  recovery.paused_seconds = to_seconds(paused);

  std::string line = fmt::format("{} {} at step {}", who(recovery), recovery.cause, recovery.step);
  if (!open.remedy.empty()) line += "; " + open.remedy;
  if (open.paused) {
    line += paused > Duration{} ? "; paused " + to_string(paused) : "; training did not pause";
  }
  events_.say(line);
  events_.observer().on_incident(
      {.time = events_.unix_time() - to_seconds(context_.now() - open.since),
       .text = line,
       .replica = recovery.name,
       .step = recovery.step,
       .paused_seconds = recovery.paused_seconds});
  events_.note("recovery", recovery.name,
               {{"host", recovery.host},
                {"cause", recovery.cause},
                {"step", recovery.step},
                {"paused_seconds", recovery.paused_seconds},
                {"steps_replayed", recovery.steps_replayed}});
}

}  // namespace holdfast
