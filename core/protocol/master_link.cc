#include "core/protocol/master_link.h"

#include <fmt/core.h>

#include <algorithm>

namespace holdfast {

MasterLink::MasterLink(Context& context) : context_(context), last_heard_(context.now()) {
  move_to(context.config.master);
}

bool MasterLink::received(LinkId link) {
  if (link != peer_->link()) return false;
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
  if (peer_->redial()) {
    last_dialled_ = now;
    context_.send(peer_->link(), context_.config.hello);
    return true;
  }
  // Ticks come a little early as often as late.
  return now - last_report_ >= kHeartbeat - (kTick / 2);
}

void MasterLink::move_to(const Address& address) { peer_.emplace(context_.runtime, address); }

}  // namespace holdfast
