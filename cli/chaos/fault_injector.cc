#include "cli/chaos/fault_injector.h"

#include <algorithm>
#include <csignal>
#include "core/base/awake_clock.h"

namespace holdfast {
namespace {

/// A job that still trains this long after a thaw or a death will report no recovery for it. It
/// reports a death late if its master was lost too.
constexpr Duration kReportAfterThaw = std::chrono::seconds(1);
constexpr Duration kReportAfterDeath = std::chrono::seconds(5);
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
  for (const OpenFault& open : open_faults_) {
    if (open.thaw_at) open.process.signal(SIGCONT);
  }
}

void FaultInjector::advance() {
  const Instant now = awake_now();
  if (run_.status().step > reached_) {
    if (reached_ == 0) injected_at_ = now;
    reached_ = run_.status().step;
    reached_at_ = now;
    faults_since_reached_ = 0;
  }
  match_recoveries();
  for (OpenFault& open : open_faults_) update(open, now);
  std::erase_if(open_faults_,
                [](const OpenFault& open) { return open.is_printed && open.over_at; });

  if (next_ && reached_ >= next_->step && reached_ < last_step_ &&
      faults_since_reached_ < kMostFaultsWithoutProgress && now - injected_at_ >= next_->after) {
    inject(now);
  }
}

void FaultInjector::finish() {
  match_recoveries();
  for (OpenFault& open : open_faults_) print(open);
}

void FaultInjector::inject(Instant now) {
  std::vector<ReplicaStatus> replicas = targets(next_->role);
  for (std::size_t turn = 0; turn < replicas.size(); ++turn) {
    const ReplicaStatus& replica = replicas[(next_->pick + turn) % replicas.size()];
    std::optional<ProcessHandle> process =
        ProcessHandle::open(replica.pid, replica.name, run_.launcher());
    if (!process || !process->signal(signal_for(next_->kind))) continue;
    if (run_.has_result()) {
      // Too late to count.
      process->signal(SIGCONT);
      return next_.reset();
    }
    OpenFault open{.number = report_.faults.size(), .process = std::move(*process)};
    if (next_->frozen_for > Duration{}) open.thaw_at = now + next_->frozen_for;
    open_faults_.push_back(std::move(open));
    report_.faults.push_back({.name = replica.name,
                              .kind = next_->kind,
                              .step = run_.status().step,
                              .frozen_for = next_->frozen_for});
    ++faults_since_reached_;
    injected_at_ = now;
    next_ = schedule_.next();
    return;
  }
}

// One open fault for each replica, or a recovery could belong to either.
std::vector<ReplicaStatus> FaultInjector::targets(Role role) const {
  std::vector<ReplicaStatus> replicas = run_.status().replicas;
  std::erase_if(replicas, [&](const ReplicaStatus& replica) {
    return replica.name.role != role || replica.state != ReplicaState::running ||
           std::ranges::any_of(open_faults_, [&](const OpenFault& open) {
             return fault_of(open).name == replica.name;
           });
  });
  return replicas;
}

void FaultInjector::match_recoveries() {
  for (Recovery& recovery : run_.take_recoveries()) {
    const auto match = std::ranges::find_if(open_faults_, [&](const OpenFault& open) {
      return !open.is_printed && fault_of(open).name == recovery.name;
    });
    if (match == open_faults_.end()) {
      say_(describe_other(recovery));
      report_.other_recoveries.push_back(std::move(recovery));
    } else {
      fault_of(*match).recovery = std::move(recovery);
      print(*match);
    }
  }
}

void FaultInjector::update(OpenFault& open, Instant now) {
  if (!open.over_at && (!open.process.is_alive() || (open.thaw_at && now >= *open.thaw_at))) {
    if (std::exchange(open.thaw_at, std::nullopt)) open.process.signal(SIGCONT);
    open.over_at = now;
  }
  const Duration timeout = open.process.is_alive() ? kReportAfterThaw : kReportAfterDeath;
  if (open.over_at && reached_at_ > *open.over_at + timeout) print(open);
}

void FaultInjector::print(OpenFault& open) {
  if (!std::exchange(open.is_printed, true)) say_(describe(fault_of(open), open.number + 1));
}

}  // namespace holdfast
