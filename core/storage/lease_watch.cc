#include "core/storage/lease_watch.h"

#include <thread>

#include "core/base/awake_clock.h"
#include "core/storage/process_mark.h"

namespace holdfast {
namespace {

/// HTTP dates come in whole seconds.
constexpr Duration kAgeError = std::chrono::seconds(1);
/// A takeover, or a renewal on a busy disk, may come this long after a lapse.
constexpr Duration kTimeToSucceed = std::chrono::seconds(2);

}  // namespace

void LeaseWatch::see(const Lease& lease, Instant asked, Instant answered) {
  has_just_changed_ = last_ && lease != *last_;
  if (!last_ || has_just_changed_) changed_ = answered;
  if (!last_ || lease.term != last_->term) term_began_ = answered;
  asked_ = asked;
  last_ = lease;
}

Duration LeaseWatch::length() const {
  return last_ && last_->length > Duration{} ? last_->length : usual_length_;
}

Duration LeaseWatch::time_to_succeed() const {
  return length() + (2 * lookup_interval(length())) + kTimeToSucceed;
}

bool may_have_successor(const Store& store, const Lease& lease) {
  return lease.supervisors > 1 && !store.size(kResultFile);
}

std::optional<Lease> live_lease(const LeaseStore& store) {
  for (LeaseWatch watch(store.lease_length());;
       std::this_thread::sleep_for(lookup_interval(watch.length()))) {
    const Instant asked = awake_now();
    std::optional<Lease> lease = read_lease(store);
    if (!lease || lease->state == Lease::State::released) return std::nullopt;
    watch.see(*lease, asked, awake_now());

    const std::optional<bool> is_alive = is_marked_process_alive(lease->process);
    if (is_alive.value_or(watch.has_just_changed())) return lease;
    if (!may_have_successor(store, *lease) &&
        (is_alive.has_value() || lease->state == Lease::State::offered)) {
      return std::nullopt;
    }
    const std::optional<Duration> age = store.age(lease->file());
    if (age && !is_alive.has_value() && *age < (watch.length() / 2) + kAgeError) return lease;
    if (age.value_or(watch.unchanged_for()) > watch.time_to_succeed()) return std::nullopt;
  }
}

}  // namespace holdfast
