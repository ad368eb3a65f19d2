#include "fault/membership.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/storage/outage.h"
#include "core/storage/url.h"

namespace holdfast {
namespace {

/// A server's state is costly to lose, so when it and its supervisor both hang up they get this
/// long to call again.
constexpr Duration kRedialGrace = std::chrono::milliseconds(300);

}  // namespace

std::string describe(const Identity& identity) {
  const std::string name = identity.name ? to_string(*identity.name) : "the supervisor";
  return identity.host.empty() ? name : fmt::format("{} on {}", name, identity.host);
}

ReplicaFailure loss_of(const Replica& replica, std::string cause, Instant since) {
  return {.identity = replica.identity,
          .cause = std::move(cause),
          .since = since,
          .revision = std::max(replica.work.revision, replica.serving.revision),
          .was_busy = replica.work.ready && replica.work.busy_for > Duration{}};
}

Membership::Membership(const ClusterOptions& options, Instant now, bool workers_hold_state)
    : timeout_(from_seconds(options.timeout_seconds)),
      stuck_after_(from_seconds(options.stuck_seconds)),
      workers_hold_state_(workers_hold_state),
      checked_(now) {}

void Membership::presume(const Holder& holder, Instant now, Role role) {
  const ReplicaName name{.role = role, .index = holder.index};
  const auto [entry, is_new] = replicas_.try_emplace(name);
  if (!is_new) return;
  entry->second.identity = {.name = name,
                            .incarnation = holder.incarnation,
                            .host = holder.address.host,
                            .address = holder.address};
  entry->second.joined = entry->second.heard = now;
  entry->second.is_presumed = true;
  by_incarnation_[holder.incarnation] = &entry->second;
}

bool Membership::admit(LinkId link, const Identity& identity, Instant now) {
  Member* member = nullptr;
  if (identity.name) {
    const auto [entry, is_new] = replicas_.try_emplace(*identity.name);
    Replica& replica = entry->second;
    const bool is_sibling = replica.identity.supervisor == identity.supervisor;
    if (is_sibling && replica.presence == Replica::Presence::retired) return false;
    if (!is_new && replica.identity.incarnation != identity.incarnation) {
      if (replica.is_responsive(now) && !is_sibling) return false;
      if (replica.is_present()) {
        give_up(replica, "was restarted", replica.hung_up.value_or(replica.heard));
        losses_.back().is_guess = true;
      }
      by_incarnation_.erase(replica.identity.incarnation);
      replica = {};
    }
    by_incarnation_[identity.incarnation] = &replica;
    replica.presence = Replica::Presence::present;
    replica.is_presumed = false;
    member = &replica;
  } else {
    member = &supervisors_[identity.incarnation];
  }
  drop_link(*member);
  *member = {.identity = identity, .link = link, .joined = now, .heard = now};
  by_link_[link] = member;
  return true;
}

void Membership::hung_up(LinkId link, Instant now) {
  const auto entry = by_link_.extract(link);
  if (!entry) return;
  Member& member = *entry.mapped();
  member.link = LinkId::none;
  member.hung_up = now;
  if (!member.identity.name) return;
  // If the replica has no state of its own, there is no reason to wait and see.
  const Role role = member.identity.name->role;
  if (role != Role::ps && !(role == Role::worker && workers_hold_state_)) {
    give_up(replicas_.at(*member.identity.name), "lost its connection to the master", now);
    losses_.back().is_guess = true;
  }
}

void Membership::check(Instant now) {
  checked_ = now;
  if (!first_checked_) first_checked_ = now;
  for (auto entry = supervisors_.begin(); entry != supervisors_.end();) {
    const bool is_gone = now - entry->second.heard > timeout_;
    if (is_gone) drop_link(entry->second);
    entry = is_gone ? supervisors_.erase(entry) : std::next(entry);
  }
  for (auto& [name, replica] : replicas_) {
    if (replica.is_present()) check_replica(replica, now);
  }
}

void Membership::check_replica(Replica& replica, Instant now) {
  const KnownSupervisor* supervisor = supervisor_of(replica);
  if (now - replica.heard > timeout_) {
    if (supervisor != nullptr && now - supervisor->heard < timeout_ / 2) {
      restart(replica, fmt::format("was frozen for {}", to_string(timeout_)), replica.heard);
    } else {
      give_up(replica,
              fmt::format("was cut off (neither it nor its supervisor was heard for {})",
                          to_string(timeout_)),
              replica.heard);
    }
  } else if (replica.hung_up && supervisor == nullptr && now - *replica.hung_up > kRedialGrace) {
    give_up(replica, "was lost together with its supervisor", *replica.hung_up);
  } else if (replica.work.busy_for > stuck_after_) {
    const std::string cause = fmt::format(
        "was stuck on one piece of work for {} (cluster.stuck_seconds)", to_string(stuck_after_));
    restart(replica, is_url(replica.work.reading) ? Outage::marked_as_outage(cause) : cause, now);
  }
}

void Membership::restart(Replica& replica, const std::string& cause, Instant since) {
  if (const KnownSupervisor* supervisor = supervisor_of(replica)) {
    restarts_.emplace_back(supervisor->link, Restart{replica.identity.incarnation, cause});
  }
  give_up(replica, cause, since);
}

void Membership::give_up(Replica& replica, std::string cause, Instant since) {
  replica.presence = Replica::Presence::lost;
  replica.lost_at = checked_;
  drop_link(replica);
  losses_.push_back(loss_of(replica, std::move(cause), since));
}

void Membership::died(const Death& death, const KnownSupervisor& supervisor, Instant now) {
  const Identity identity{.name = death.name,
                          .incarnation = death.incarnation,
                          .supervisor = supervisor.identity.incarnation,
                          .host = death.former_host.value_or(supervisor.identity.host)};
  ReplicaFailure loss{.cause = death.cause,
                      .since = now - death.missed_for,
                      .has_moved = death.former_host.has_value()};
  if (death.name.role != Role::master) {
    const auto [entry, is_new] = replicas_.try_emplace(death.name);
    Replica& replica = entry->second;
    if (is_new || replica.identity.incarnation == death.incarnation) {
      loss = loss_of(replica, death.cause, replica.hung_up.value_or(now));
      drop_link(replica);
      replica.identity = identity;
      if (replica.is_present()) replica.presence = Replica::Presence::lost;
    }
    replica.lost_at = now;
  }
  loss.identity = identity;
  losses_.push_back(std::move(loss));
}

void Membership::retire(ReplicaName name, Incarnation supervisor) {
  const auto [entry, is_new] = replicas_.try_emplace(name);
  Replica& replica = entry->second;
  if (is_new) replica.identity = {.name = name, .supervisor = supervisor};
  if (replica.identity.supervisor != supervisor) return;
  replica.presence = Replica::Presence::retired;
  drop_link(replica);
}

void Membership::dismiss(Incarnation supervisor, const std::string& cause, Instant now) {
  for (auto& [name, replica] : replicas_) {
    if (replica.is_present() && replica.identity.supervisor == supervisor) {
      give_up(replica, cause, now);
    }
  }
  drop_link(supervisors_.at(supervisor));
  supervisors_.erase(supervisor);
}

void Membership::drop_link(Member& member) {
  if (member.link == LinkId::none) return;
  by_link_.erase(member.link);
  dead_links_.push_back(std::exchange(member.link, LinkId::none));
}

Replica* Membership::hear_replica(LinkId link, Instant now) {
  const auto entry = by_link_.find(link);
  if (entry == by_link_.end() || !entry->second->identity.name) return nullptr;
  entry->second->heard = now;
  return static_cast<Replica*>(entry->second);
}

KnownSupervisor* Membership::hear_supervisor(LinkId link, Instant now) {
  const auto entry = by_link_.find(link);
  if (entry == by_link_.end() || entry->second->identity.name) return nullptr;
  entry->second->heard = now;
  return static_cast<KnownSupervisor*>(entry->second);
}

const Replica* Membership::find(const Holder& server) const {
  const auto entry = replicas_.find({.role = Role::ps, .index = server.index});
  const bool matches = entry != replicas_.end() && entry->second.is_present() &&
                       entry->second.identity.incarnation == server.incarnation;
  return matches ? &entry->second : nullptr;
}

const Replica* Membership::find(Incarnation incarnation) const {
  const auto entry = by_incarnation_.find(incarnation);
  return entry != by_incarnation_.end() && entry->second->is_present() ? entry->second : nullptr;
}

const KnownSupervisor* Membership::supervisor_of(const Replica& replica) const {
  const auto entry = supervisors_.find(replica.identity.supervisor);
  return entry != supervisors_.end() && entry->second.link != LinkId::none ? &entry->second
                                                                           : nullptr;
}

bool Membership::is_coming_back(const Replica& replica, Instant now) const {
  return replica.presence == Replica::Presence::lost && now - replica.lost_at < timeout_ &&
         supervisor_of(replica) != nullptr;
}

bool Membership::is_leaving(const Replica& replica) const {
  const KnownSupervisor* supervisor = supervisor_of(replica);
  return replica.serving.leaving || (supervisor != nullptr && supervisor->report.stop_signal != 0);
}

std::vector<LinkId> Membership::links() const {
  std::vector<LinkId> links;
  links.reserve(by_link_.size());
  for (const auto& [link, member] : by_link_) links.push_back(link);
  return links;
}

}  // namespace holdfast
