#include "fault/crash_policy.h"

#include <fmt/core.h>

#include <algorithm>
#include "core/storage/outage.h"

namespace holdfast {

void CrashPolicy::on_loss(const ReplicaFailure& loss) {
  const Plan& plan = planner_.plan();
  const Incarnation incarnation = loss.identity.incarnation;
  if (loss.was_busy || !planner_.lane_assignment().lanes_of(incarnation).empty() ||
      copies_on(plan.placement, incarnation) > 0) {
    at_work_[*loss.identity.name] = loss;
  }
}

void CrashPolicy::on_death(const Death& death, const KnownSupervisor& supervisor) {
  const auto [entry, is_new] = deaths_.try_emplace(death.incarnation);
  if (!is_new) return;
  const Identity identity{.name = death.name, .host = supervisor.identity.host};
  entry->second = {.death = death,
                   .supervisor = supervisor.identity.incarnation,
                   .description = fmt::format("{} {}", describe(identity), death.cause)};
  if (const auto last = membership_.replicas().find(death.name);
      last != membership_.replicas().end() &&
      last->second.identity.incarnation == death.incarnation &&
      !last->second.work.reading.empty()) {
    entry->second.description += " while reading " + last->second.work.reading;
  }
  const std::optional<std::size_t> lost_index =
      record_writer_.record().find_lost(death.incarnation);
  if (lost_index && record_writer_.record().lost_replicas[*lost_index].is_counted) {
    entry->second.decided = record_writer_.latest();
  } else {
    membership_.died(death, supervisor, context_.now());
  }
}

void CrashPolicy::send_to_supervisor(Incarnation supervisor, const auto& message) {
  const auto found = membership_.supervisors().find(supervisor);
  if (found != membership_.supervisors().end()) context_.send(found->second.link, message);
}

std::optional<std::string> CrashPolicy::advance(const Overview& overview) {
  for (auto& [incarnation, reported] : deaths_) {
    if (reported.decided) continue;
    if (std::optional<std::string> failure = decide(reported, overview.reached)) return failure;
  }
  std::erase_if(deaths_, [&](const auto& entry) {
    if (!record_writer_.is_durable(*entry.second.decided) && record_writer_.error().empty())
      return false;
    send_to_supervisor(entry.second.supervisor, DeathAck{.incarnation = entry.first});
    return true;
  });
  return std::nullopt;
}

std::optional<std::string> CrashPolicy::check_data_errors(const Overview& overview) {
  for (const auto& [name, replica] : membership_.replicas()) {
    const auto is_its = [id = replica.identity.incarnation](const DataError& error) {
      return error.worker.incarnation == id;
    };
    if (!replica.is_present() || replica.work.bad_input.empty() ||
        std::ranges::any_of(data_errors_, is_its))
      continue;
    data_errors_.push_back({.worker = replica.identity,
                            .text = describe(replica.identity) + ": " + replica.work.bad_input,
                            .step = overview.reached,
                            .made = context_.now()});
  }
  if (data_errors_.empty()) return std::nullopt;
  const DataError& first = data_errors_.front();
  if (planner_.replacements_for(*first.worker.name) == 0) return first.text;
  // The step lagged a little when the error was noted, so it is read again a while later.
  const Duration age = context_.now() - first.made;
  if (age < 5 * kHeartbeat) {
    data_errors_.front().step = overview.reached;
  } else if (overview.reached > first.step || overview.is_finished) {
    events_.warn(first.text + "; other workers can read the data, so the job goes on without it");
    retire(*first.worker.name, first.worker.supervisor, first.text);
    data_errors_.erase(data_errors_.begin());
  }
  return std::nullopt;
}

void CrashPolicy::retire(ReplicaName name, Incarnation supervisor, const std::string& cause) {
  membership_.retire(name, supervisor);
  send_to_supervisor(supervisor, Retire{.name = name});
  events_.note("retired", name, {{"cause", cause}});
}

std::optional<std::string> CrashPolicy::decide(ReportedDeath& reported, Step reached) {
  const Death& death = reported.death;
  MasterRecord& record = record_writer_.change();
  reported.decided = record_writer_.latest();
  if (const auto lost_index = record.find_lost(death.incarnation)) {
    record.lost_replicas[*lost_index].is_counted = true;
  }
  // A master that keeps dying never gets here, so its supervisor counts its crashes.
  if (death.name.role == Role::master) return std::nullopt;
  // An outage is waited out. If it lasts, the job stops because nothing moves.
  if (tells_of_outage(death.cause)) return std::nullopt;

  const auto lost = at_work_.find(death.name);
  const bool was_at_work = lost != at_work_.end() &&
                           lost->second.identity.incarnation == death.incarnation &&
                           lost->second.revision > blamed_;
  if (was_at_work) {
    blamed_ = lost->second.revision;
    planner_.touch();
  }
  // What the only copy of a shard had reached is lost with it, and so is no progress.
  if (death.name.role == Role::ps && !planner_.copy_policy().keeps_two())
    reached = record.checkpoint;
  // A group that is lost whole goes back, and only getting further than ever is progress.
  if (planner_.topology().workers_hold_state()) reached = std::max(reached, record.crash_loop.step);
  const std::uint32_t limit = context_.config.job.cluster.max_restarts;
  const Crash crash{
      .death = death, .description = reported.description, .was_at_work = was_at_work};
  switch (record.crash_loop.decide(crash, reached, planner_.replacements_for(death.name), limit)) {
    case CrashLoop::Remedy::restart:
      return std::nullopt;
    case CrashLoop::Remedy::retire:
      record.crash_loop = {};
      retire(death.name, reported.supervisor, death.cause);
      events_.warn(
          fmt::format("{}, and has now crashed {} times in a row; the job goes on "
                      "without it (cluster.max_restarts)",
                      reported.description, limit));
      return std::nullopt;
    case CrashLoop::Remedy::fail:
      break;
  }
  // The first crash may only have led to what keeps the job from recovering.
  const std::string& first = record.crash_loop.first_cause;
  const bool is_news = first.find(death.cause) == std::string::npos;
  return fmt::format(
      "{}, and restarts did not help: {} crashes in a row without getting past step {}{}", first,
      record.crash_loop.crashes, reached, is_news ? "; the last: " + reported.description : "");
}

}  // namespace holdfast
