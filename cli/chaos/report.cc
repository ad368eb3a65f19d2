#include "cli/chaos/report.h"

#include <fmt/core.h>

#include "core/base/text.h"
#include "report/json.h"

namespace holdfast {
namespace {

std::string cost_of(const Recovery& recovery) {
  std::string pause = recovery.paused_seconds > 0
                          ? "paused " + to_string(from_seconds(recovery.paused_seconds))
                          : "training did not pause";
  if (recovery.steps_replayed == 0) return pause;
  return fmt::format("{}, replayed {}", pause, counted(recovery.steps_replayed, "step"));
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json run_json(const std::optional<RunOutcome>& run) {
  if (!run) return nullptr;
  return {{"seconds", to_seconds(run->took)},
          {"steps", run->result.steps},
          {"examples", run->result.examples}};
}

Json fault_json(const Fault& fault) {
  const std::optional<Recovery>& recovery = fault.recovery;
  return {{"role", to_string(fault.name.role)},
          {"index", fault.name.index},
          {"kind", to_string(fault.kind)},
          {"scope", to_string(fault.scope)},
          {"step", fault.step},
          {"frozen_seconds", to_seconds(fault.frozen_for)},
          {"cause", recovery ? Json(recovery->cause) : Json()},
          {"paused_seconds", recovery ? Json(recovery->paused_seconds) : Json()},
          {"steps_replayed", recovery ? recovery->steps_replayed : 0}};
}

}  // namespace

std::optional<double> ChaosReport::goodput() const {
  if (!calm || !disturbed) return std::nullopt;
  return to_seconds(calm->took) / to_seconds(disturbed->took);
}

std::string describe(const Fault& fault, std::size_t number) {
  std::string name = to_string(fault.name);
  if (fault.scope != FaultScope::replica)
    name = fmt::format("the {} of {}{}", to_string(fault.scope),
                       fault.name.role == Role::master ? "the " : "", name);
  std::string deed = (fault.kind == FaultKind::kill ? "killed " : "terminated ") + name;
  std::string cost = "the job told of no recovery";
  if (fault.frozen_for > Duration{}) {
    deed = fmt::format("froze {} for {}", name, to_string(fault.frozen_for));
    if (fault.recovery) deed += fmt::format(" (the job says that it {})", fault.recovery->cause);
    cost = "no recovery was needed, so it paused for that long at most";
  }
  if (fault.recovery) cost = cost_of(*fault.recovery);
  return fmt::format("fault {}, step {}: {}; {}", number, fault.step, deed, cost);
}

std::string describe_other(const Recovery& recovery) {
  return fmt::format("besides, step {}: {} {}; {}", recovery.step, to_string(recovery.name),
                     recovery.cause, cost_of(recovery));
}

std::string to_json(const ChaosReport& report) {
  Json faults = Json::array();
  for (const Fault& fault : report.faults) faults.push_back(fault_json(fault));
  return dump({{"passed", report.error.empty()},
               {"error", report.error.empty() ? Json() : Json(report.error)},
               {"seed", report.fault_options.seed},
               {"same_bytes", or_null(report.same_bytes)},
               {"goodput", or_null(report.goodput())},
               {"calm", run_json(report.calm)},
               {"disturbed", run_json(report.disturbed)},
               {"faults", faults},
               {"other_recoveries", report.other_recoveries}});
}

}  // namespace holdfast
