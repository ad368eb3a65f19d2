#include "cli/chaos/schedule.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace holdfast {
namespace {

/// The steps that chaos sees lag a little, so a later fault could miss a short job.
constexpr double kLastShare = 0.8;
/// Long enough for a worker to be set aside as a straggler now and then.
constexpr Duration kShortFreezeScale = std::chrono::milliseconds(1500);

// Not std::shuffle, whose order differs between libraries.
template <class T>
void shuffle(std::vector<T>& values, RandomStream& random) {
  for (std::size_t left = values.size(); left > 1; --left) {
    std::swap(values[left - 1], values[random.below(left)]);
  }
}

}  // namespace

std::string_view to_string(FaultKind kind) {
  constexpr std::array kNames{"kill", "term", "short_freeze", "long_freeze"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string_view to_string(FaultScope scope) {
  constexpr std::array kNames{"replica", "supervisor", "host"};
  return kNames.at(static_cast<std::size_t>(scope));
}

FaultSchedule::FaultSchedule(FaultOptions fault_options, Step steps, Duration timeout)
    : options_(std::move(fault_options)),
      steps_(steps),
      timeout_(timeout),
      random_(RandomKey(options_.seed)) {}

std::optional<PlannedFault> FaultSchedule::next() {
  if (options_.limit() == dealt_) return std::nullopt;
  if (round_.empty()) deal_round();
  PlannedFault fault = round_.front();
  round_.erase(round_.begin());

  fault.pick = random_.bits();
  // Roles come in turn too, so each round of them begins one scope further on.
  const std::size_t scopes = options_.scopes.size();
  fault.scope =
      options_.scopes[(dealt_ + (dealt_ / std::lcm(scopes, options_.roles.size()))) % scopes];
  fault.frozen_for = freeze_for(fault.kind);
  if (options_.every) {
    fault.after = *options_.every;
  } else {
    const double share = (static_cast<double>(dealt_) + random_.uniform()) / *options_.limit();
    fault.step = 1 + static_cast<Step>(kLastShare * share * static_cast<double>(steps_));
  }
  ++dealt_;
  return fault;
}

void FaultSchedule::deal_round() {
  shuffle(options_.roles, random_);
  shuffle(options_.kinds, random_);
  const std::size_t roles = options_.roles.size();
  const std::size_t kinds = options_.kinds.size();
  std::size_t size = roles * kinds;
  if (options_.limit()) size = std::min<std::size_t>(size, *options_.limit() - dealt_);
  std::vector<PlannedFault> last;
  for (std::size_t turn = 0; turn < size; ++turn) {
    const Role role = options_.roles[turn % roles];
    const FaultKind kind = options_.kinds[(turn + (turn / std::lcm(roles, kinds))) % kinds];
    // Training goes on unseen while the master is frozen, perhaps to its end.
    const bool is_blinding = role == Role::master && kind == FaultKind::long_freeze;
    (is_blinding ? last : round_).push_back({.role = role, .kind = kind});
  }
  round_.insert(round_.end(), last.begin(), last.end());
}

Duration FaultSchedule::freeze_for(FaultKind kind) {
  const double draw = random_.uniform();
  if (kind == FaultKind::short_freeze) {
    return from_seconds(to_seconds(std::min(timeout_, kShortFreezeScale)) * (0.1 + (0.8 * draw)));
  }
  if (kind == FaultKind::long_freeze) {
    return from_seconds(to_seconds(timeout_) * (1.05 + (0.45 * draw)));
  }
  return {};
}

}  // namespace holdfast
