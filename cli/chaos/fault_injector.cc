#include "cli/chaos/fault_injector.h"

#include <algorithm>
#include <csignal>

namespace holdfast {
namespace {

/// A job that still trains this long after a thaw or a death has said all that it will of it. Of a
/// death it tells late if its master was lost too.
constexpr Duration kTimeToTellOfThaw = std::chrono::seconds(1);
constexpr Duration kTimeToTellOfDeath = std::chrono::seconds(5);
constexpr std::uint32_t kMostFaultsWithoutProgress = 4;

int signal_for(FaultKind kind) {
  if (kind == FaultKind::kill) return SIGKILL;
  return kind == FaultKind::term ? SIGTERM : SIGSTOP;
}

}  // namespace

FaultInjector::FaultInjector(ChaosRun& run, FaultSchedule schedule, Step last_step,
                             ChaosReport& report, Say say)
    : run_(run),
      schedule_(std::move(schedule)),
      last_step_(last_step),
      report_(report),
      say_(std::move(say)),
      next_(schedule_.next()) {}

FaultInjector::~FaultInjector() {
  for (const Wound& wound : wounds_) {
    if (wound.thaw_at) wound.victim.signal(SIGCONT);
  }
}

void FaultInjector::advance() {
  const Instant now = Instant::clock::now();
  if (run_.status().step > reached_) {
    if (reached_ == 0) struck_at_ = now;
    reached_ = run_.status().step;
    reached_at_ = now;
    faults_since_reached_ = 0;
  }
  hear_recoveries();
  for (Wound& wound : wounds_) tend(wound, now);
  std::erase_if(wounds_, [](const Wound& wound) { return wound.is_told && wound.over_at; });

  if (next_ && reached_ >= next_->step && reached_ < last_step_ &&
      faults_since_reached_ < kMostFaultsWithoutProgress && now - struck_at_ >= next_->after) {
    strike(now);
  }
}

void FaultInjector::finish() {
  hear_recoveries();
  for (Wound& wound : wounds_) tell(wound);
}

void FaultInjector::strike(Instant now) {
  std::vector<ReplicaStatus> replicas = targets(next_->role);
  for (std::size_t turn = 0; turn < replicas.size(); ++turn) {
    const ReplicaStatus& replica = replicas[(next_->pick + turn) % replicas.size()];
    std::optional<Victim> victim = Victim::seize(replica.pid, replica.name, run_.launcher());
    if (!victim || !victim->signal(signal_for(next_->kind))) continue;
    if (run_.has_result()) {
      // Too late to count.
      victim->signal(SIGCONT);
      return next_.reset();
    }
    Wound wound{.number = report_.faults.size(), .victim = std::move(*victim)};
    if (next_->frozen_for > Duration{}) wound.thaw_at = now + next_->frozen_for;
    wounds_.push_back(std::move(wound));
    report_.faults.push_back({.name = replica.name,
                              .kind = next_->kind,
                              .step = run_.status().step,
                              .frozen_for = next_->frozen_for});
    ++faults_since_reached_;
    struck_at_ = now;
    next_ = schedule_.next();
    return;
  }
}

// One open wound for each name, or a recovery could belong to either.
std::vector<ReplicaStatus> FaultInjector::targets(Role role) const {
  std::vector<ReplicaStatus> replicas = run_.status().replicas;
  std::erase_if(replicas, [&](const ReplicaStatus& replica) {
    return replica.name.role != role || replica.state != ReplicaState::running ||
           std::ranges::any_of(
               wounds_, [&](const Wound& wound) { return fault_of(wound).name == replica.name; });
  });
  return replicas;
}

void FaultInjector::hear_recoveries() {
  for (Recovery& recovery : run_.take_recoveries()) {
    const auto wound = std::ranges::find_if(wounds_, [&](const Wound& open) {
      return !open.is_told && fault_of(open).name == recovery.name;
    });
    if (wound == wounds_.end()) {
      say_(describe_other(recovery));
      report_.other_recoveries.push_back(std::move(recovery));
    } else {
      fault_of(*wound).recovery = std::move(recovery);
      tell(*wound);
    }
  }
}

void FaultInjector::tend(Wound& wound, Instant now) {
  if (!wound.over_at && (!wound.victim.is_alive() || (wound.thaw_at && now >= *wound.thaw_at))) {
    if (std::exchange(wound.thaw_at, std::nullopt)) wound.victim.signal(SIGCONT);
    wound.over_at = now;
  }
  const Duration timeout = wound.victim.is_alive() ? kTimeToTellOfThaw : kTimeToTellOfDeath;
  if (wound.over_at && reached_at_ > *wound.over_at + timeout) tell(wound);
}

void FaultInjector::tell(Wound& wound) {
  if (!std::exchange(wound.is_told, true)) say_(describe(fault_of(wound), wound.number + 1));
}

}  // namespace holdfast
