#include "core/protocol/master_link.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

namespace holdfast {

Address master_address(const Lease& lease, const std::optional<Address>& chief) {
  return lease.begins_run && chief ? *chief : lease.master.value();
}

MasterLink::MasterLink(Context& context, OnLease on_lease)
    : context_(context),
      on_lease_(std::move(on_lease)),
      peer_(std::in_place, context.runtime, context.config.master),
      term_(context.config.term),
      last_heard_(context.now()) {}

bool MasterLink::received(LinkId link, Message message) {
  if (link != peer_->link()) return false;
  Term term = term_;
  if (const auto* heartbeat = as<Heartbeat>(message)) term = heartbeat->term;
  if (const auto* plan = as<Plan>(message)) term = plan->term;
  if (term < term_) {
    closed(link, "it has been deposed");
    return false;
  }
  term_ = term;
  peer_->heard();
  last_heard_ = context_.now();
  return true;
}

bool MasterLink::closed(LinkId link, std::string_view why) {
  if (link != peer_->link()) return false;
  if (why != peer_->last_failure()) context_.log(fmt::format("no link to the master: {}", why));
  peer_->lost(why);
  return true;
}

bool MasterLink::report_is_due() {
  const Instant now = context_.now();
  if (peer_->link() != LinkId::none &&
      now - std::max(last_heard_, last_dialled_) > context_.config.timeout()) {
    closed(peer_->link(), "it says nothing");
  }
  if (silent_for() > kOutOfTouch) look_for_successor();
  if (peer_->redial()) {
    last_dialled_ = now;
    context_.send(peer_->link(), context_.config.hello);
    return true;
  }
  // Ticks come a little early as often as late.
  return now - last_report_ >= kHeartbeat - (kTick / 2);
}

Duration MasterLink::time_between_looks() const {
  const Duration length = context_.config.lease_length;
  const Duration shortest = lookup_interval(length);
  // A takeover comes within two lengths, and its master waits for callers no longer than the
  // timeout.
  return std::max(shortest,
                  std::min((silent_for() - (2 * length)) / 4, context_.config.timeout() / 4));
}

void MasterLink::look_for_successor() {
  if (is_looking_ || context_.now() < next_look_) return;
  is_looking_ = true;
  next_look_ = context_.now() + time_between_looks() - (kTick / 2);
  auto found = std::make_shared<std::optional<Lease>>();
  context_.runtime.run(
      Background::small_io, [&store = context_.store, found] { *found = read_lease(store); },
      // A disk that fails is reported by the writes that matter.
      [this, found, asked = context_.now()](const std::exception_ptr& /*error*/) {
        is_looking_ = false;
        if (!*found) return;
        follow(**found);
        if (on_lease_) on_lease_(**found, asked);
      });
}

void MasterLink::follow(const Lease& lease) {
  if (lease.term <= term_ || !lease.master || lease.state == Lease::State::released) return;
  term_ = lease.term;
  const Address address = master_address(lease, context_.config.chief);
  if (address == peer_->address()) return;
  context_.log("the master has moved to " + to_string(address));
  peer_.emplace(context_.runtime, address);
}

}  // namespace holdfast
