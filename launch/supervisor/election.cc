#include "launch/supervisor/election.h"

#include <fmt/core.h>

#include <memory>

#include "core/storage/term_store.h"
#include "fault/record.h"

namespace holdfast {
namespace {

/// Enough to connect to a master that has only just been found.
constexpr Duration kTimeToReach = 3 * kHeartbeat;

/// Nothing if the run is over or is another job's, or if somebody else was quicker.
std::optional<RunInfo> take_over(Store& store, LeaseStore& leases, const Lease& lease,
                                 std::uint64_t job_digest, std::uint64_t key_mark) {
  std::optional<RunInfo> run = read_run(store);
  if (!run || run->job_digest != job_digest || run->key_mark != key_mark || store.size(kResultFile))
    return std::nullopt;
  if (!claim_lease(leases, lease)) return std::nullopt;
  // The term gets its own copy at once, since deposed masters may yet change theirs.
  TermStore own(store, lease.term, lease.holder);
  begin_records(own, lease.term, read_record(store));
  return run;
}

}  // namespace

Election::Election(Context& context, LeaseStore& store, ElectionOptions options, Owner owner)
    : context_(context),
      store_(store),
      options_(std::move(options)),
      owner_(std::move(owner)),
      leads_(options_.lease.term != Term::none) {}

void Election::on_heartbeat(const Heartbeat& heartbeat) {
  has_been_admitted_ = true;
  watch_.reset();
  Lease& own = options_.lease;
  if (heartbeat.term > own.term) has_yielded_ = false;
  if (!leads_) return;
  // Those who read the lease must soon know that its holder may have a successor.
  if (std::exchange(own.supervisors, heartbeat.supervisors) == 1 && own.supervisors > 1)
    next_renewal_ = context_.now();
  const Lease::State state = heartbeat.is_cut_off ? Lease::State::offered : Lease::State::held;
  if (std::exchange(own.state, state) == state) return;
  context_.log(heartbeat.is_cut_off ? "offers the lease, since most hosts cannot reach the master"
                                    : "keeps the lease");
  next_renewal_ = context_.now();
}

void Election::on_tick() {
  if (!leads_ || is_busy_ || context_.now() < next_renewal_) return;
  is_busy_ = true;
  next_renewal_ = context_.now() + renewal_interval(lease().length) - (kTick / 2);
  ++options_.lease.renewals;
  auto later = std::make_shared<std::optional<Lease>>();
  context_.runtime.run(
      Background::small_io,
      [&store = store_, own = lease(), later] { *later = renew_lease(store, own); },
      [this, later](const std::exception_ptr& error) {
        is_busy_ = false;
        if (error) owner_.on_error(error);
        if (*later && leads_) depose(**later);
      });
}

void Election::on_lease(const Lease& lease, Instant asked) {
  if (leads_) {
    if (lease.term > options_.lease.term) depose(lease);
    return;
  }
  if (!watch_) watch_.emplace(options_.lease.length);
  watch_->see(lease, asked, context_.now());
  if (options_.may_stand && has_been_admitted_ && !is_busy_ && is_free(lease)) stand(lease);
}

bool Election::is_free(const Lease& lease) const {
  if (lease.state == Lease::State::released) return false;
  if (lease.state == Lease::State::offered && !has_yielded_ &&
      watch_->term_seen_for() >= kTimeToReach + options_.deference)
    return true;
  return watch_->unchanged_for() >= watch_->length() + options_.deference;
}

void Election::stand(const Lease& before) {
  watch_.reset();
  Lease next = lease();
  next.term = successor(before.term);
  next.state = Lease::State::held;
  next.begins_run = false;
  next.supervisors = before.supervisors;
  try {
    next.master = owner_.listen();
  } catch (const Error&) {
    return owner_.on_error(std::current_exception());
  }
  is_busy_ = true;
  auto run = std::make_shared<std::optional<RunInfo>>();
  context_.runtime.run(
      Background::small_io,
      [&store = context_.store, &leases = store_, next, run,
       digest = context_.config.hello.job_digest,
       mark = options_.key_mark] { *run = take_over(store, leases, next, digest, mark); },
      [this, before, next, run](const std::exception_ptr& error) {
        is_busy_ = false;
        if (error) owner_.on_error(error);
        if (!*run) return;
        context_.log(fmt::format("leads term {}", static_cast<std::uint64_t>(next.term)));
        options_.lease = next;
        leads_ = true;
        next_renewal_ = context_.now() + renewal_interval(next.length);
        owner_.on_elected(before, **run);
      });
}

void Election::depose(const Lease& later) {
  context_.log("has lost the lease to " + later.host);
  leads_ = false;
  has_yielded_ = lease().state == Lease::State::offered;
  owner_.on_deposed(later);
}

}  // namespace holdfast
