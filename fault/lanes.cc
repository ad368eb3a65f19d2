#include "fault/lanes.h"

#include <algorithm>
#include <map>

namespace holdfast {
namespace {

std::vector<Incarnation> deal_in_runs(std::size_t lanes, std::span<const Incarnation> workers) {
  std::vector<Incarnation> owners;
  for (std::size_t i = 0; i < workers.size(); ++i) {
    const std::size_t run = (lanes / workers.size()) + (i < lanes % workers.size() ? 1 : 0);
    owners.insert(owners.end(), run, workers[i]);
  }
  return owners;
}

}  // namespace

std::vector<Incarnation> deal_lanes(std::span<const Incarnation> before, std::size_t lanes,
                                    std::span<const Incarnation> workers) {
  if (workers.empty()) return std::vector(lanes, Incarnation::none);
  if (before.size() != lanes) return deal_in_runs(lanes, workers);

  std::map<Incarnation, std::size_t> held;
  for (const Incarnation worker : workers) held[worker] = 0;
  for (const Incarnation owner : before) {
    if (held.contains(owner)) ++held[owner];
  }
  const auto load = [&](Incarnation worker) { return held[worker]; };
  const bool has_newcomer = load(std::ranges::min(workers, {}, load)) == 0;

  std::vector<Incarnation> owners(before.begin(), before.end());
  for (Incarnation& owner : owners) {
    if (held.contains(owner)) continue;
    owner = *std::ranges::min_element(workers, {}, load);
    ++held[owner];
  }
  const bool is_shared = load(std::ranges::max(workers, {}, load)) > 1;
  return has_newcomer && is_shared ? deal_in_runs(lanes, workers) : owners;
}

}  // namespace holdfast
