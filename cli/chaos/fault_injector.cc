#include "cli/chaos/fault_injector.h"

#include <algorithm>
#include <array>
#include <csignal>
#include "core/base/awake_clock.h"

namespace holdfast {
namespace {

/// A job that still trains this long after a thaw or a death will report no recovery for it. It
/// reports a death late if its master was lost too.
constexpr Duration kReportAfterThaw = std::chrono::seconds(1);
constexpr Duration kReportAfterDeath = std::chrono::seconds(5);
constexpr std::uint32_t kMostFaultsWithoutProgress = 4;
/// Some hosts come back before another has taken over, and some after.
constexpr std::array<Duration, 3> kTimesAway{
    std::chrono::milliseconds(100), std::chrono::milliseconds(1300), std::chrono::seconds(3)};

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
    if (open.thaw_at) open.signal(SIGCONT);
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

bool FaultInjector::OpenFault::signal(int number) const {
  const auto send = [&](const ProcessHandle& process) { return process.signal(number); };
  return std::ranges::count_if(processes, send) > 0;
}

bool FaultInjector::has_host_down() const {
  return run_.tasks().expects_an_end() ||
         std::ranges::any_of(open_faults_, [&](const OpenFault& open) {
           return fault_of(open).scope != FaultScope::replica && !open.over_at;
         });
}

void FaultInjector::inject(Instant now) {
  if (next_->scope != FaultScope::replica && has_host_down()) return;
  const std::vector<ReplicaStatus> replicas = targets(next_->role);
  for (std::size_t turn = 0; turn < replicas.size(); ++turn) {
    if (hit(replicas[(next_->pick + turn) % replicas.size()], now)) return;
  }
}

bool FaultInjector::hit(const ReplicaStatus& replica, Instant now) {
  ChaosTasks& tasks = run_.tasks();
  std::optional<ProcessHandle> process;
  std::size_t task = 0;
  for (; task < tasks.size(); ++task) {
    if (const auto pid = tasks.pid_of(task))
      process = ProcessHandle::open(replica.pid, replica.name, *pid);
    if (process) break;
  }
  PlannedFault fault = next_.value();
  if (process && fault.scope != FaultScope::replica) process = process->parent();
  if (!process) return false;
  // SIGTERM to the chief is how a job is stopped.
  if (fault.scope != FaultScope::replica && fault.kind == FaultKind::term && task == 0)
    fault.kind = FaultKind::kill;

  OpenFault open{.number = report_.faults.size()};
  if (fault.scope == FaultScope::host) open.processes = process->children();
  open.processes.insert(open.processes.begin(), std::move(*process));
  if (!open.signal(signal_for(fault.kind))) return false;
  if (fault.frozen_for > Duration{}) {
    open.thaw_at = now + fault.frozen_for;
  } else if (fault.scope != FaultScope::replica) {
    tasks.expect_end(task, kTimesAway.at((fault.pick >> 32U) % kTimesAway.size()));
  }
  if (run_.has_result()) {
    // Too late to count.
    open.signal(SIGCONT);
    next_.reset();
    return true;
  }
  open_faults_.push_back(std::move(open));
  report_.faults.push_back({.name = replica.name,
                            .kind = fault.kind,
                            .scope = fault.scope,
                            .step = run_.status().step,
                            .frozen_for = fault.frozen_for});
  ++faults_since_reached_;
  injected_at_ = now;
  next_ = schedule_.next();
  return true;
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
  if (!open.over_at &&
      (!open.processes.front().is_alive() || (open.thaw_at && now >= *open.thaw_at))) {
    if (std::exchange(open.thaw_at, std::nullopt)) open.signal(SIGCONT);
    open.over_at = now;
  }
  const Duration timeout = open.processes.front().is_alive() ? kReportAfterThaw : kReportAfterDeath;
  if (open.over_at && reached_at_ > *open.over_at + timeout) print(open);
}

void FaultInjector::print(OpenFault& open) {
  if (!std::exchange(open.is_printed, true)) say_(describe(fault_of(open), open.number + 1));
}

}  // namespace holdfast
