#include "fault/crash_loop.h"

#include <algorithm>

namespace holdfast {
namespace {

/// So many different replicas are unlikely to be faulty at once.
constexpr std::size_t kEnoughVictims = 3;

}  // namespace

CrashLoop::Remedy CrashLoop::decide(const Crash& crash, Step reached, std::size_t others,
                                    std::uint32_t max_restarts) {
  if (reached != step) *this = {.step = reached};
  if (first_cause.empty()) first_cause = crash.description;

  if (crash.was_at_work || others == 0) {
    ++crashes;
    victims.insert(to_string(crash.death.name));
    if (crashes >= max_restarts) {
      return victims.size() >= std::min(others + 1, kEnoughVictims) ? Remedy::fail : Remedy::retire;
    }
  }
  return others > 0 && crash.death.short_lives >= max_restarts ? Remedy::retire : Remedy::restart;
}

}  // namespace holdfast
