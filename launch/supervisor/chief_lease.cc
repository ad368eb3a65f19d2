#include "launch/supervisor/chief_lease.h"

#include <fmt/core.h>

#include <thread>

#include "core/base/awake_clock.h"
#include "core/base/text.h"
#include "core/storage/process_mark.h"
#include "launch/supervisor/claim.h"

namespace holdfast {
namespace {

/// The ranks of an mpirun that has been killed take a second to follow it.
constexpr Duration kTimeToDie = std::chrono::milliseconds(1500);

}  // namespace

std::optional<bool> is_job_alive(const Store& store, const Lease& lease, const LeaseWatch& watch) {
  const std::optional<bool> is_holder_alive = is_marked_process_alive(lease.process);
  if (is_holder_alive.value_or(watch.has_just_changed())) return true;
  if (!is_holder_alive.has_value() && !watch.has_lapsed()) return std::nullopt;
  // The holder's job may live on, and has the first right to the next term.
  if (watch.unchanged_for() < watch.time_to_succeed() && may_have_successor(store, lease))
    return std::nullopt;
  return false;
}

std::optional<ChiefLease> claim_as_chief(LeaseStore& store, Lease holder,
                                         const std::function<bool(const Lease&)>& joins,
                                         Console& console) {
  holder.begins_run = true;
  const Instant began = awake_now();
  bool has_said = false;
  for (LeaseWatch watch(holder.length);;
       std::this_thread::sleep_for(lookup_interval(holder.length))) {
    const Instant asked = awake_now();
    const std::optional<Lease> last = read_lease(store);
    std::optional<bool> is_alive = false;
    // A start that is tried again may have failed to release its own lease.
    const bool is_own = last && !holder.process.empty() && last->process == holder.process;
    if (last && last->state != Lease::State::released && !is_own) {
      watch.see(*last, asked, awake_now());
      is_alive = is_job_alive(store, *last, watch);
    }

    if (!is_alive.has_value()) {
      if (std::exchange(has_said, true)) continue;
      console.say(
          fmt::format("waiting up to {} to see whether the job on {} is alive",
                      to_string(last->supervisors > 1 ? watch.time_to_succeed() : watch.length()),
                      last->host.empty() ? "another host" : last->host));
    } else if (!*is_alive) {
      holder.term = term_after(store, last).value_or(Term::none);
      if (holder.term != Term::none && claim_lease(store, holder)) {
        return ChiefLease{.own = holder, .earlier_supervisors = last ? last->supervisors : 0};
      }
    } else if (joins(*last)) {
      return std::nullopt;
    } else if (asked - began > kTimeToDie) {
      throw DirectoryInUse(
          fmt::format("{} is in use by a running job; use another --model-dir, end that "
                      "job with `holdfast stop`, or join it with --role worker",
                      store.locate("")));
    }
  }
}

}  // namespace holdfast
