#include "allreduce/rounds.h"

#include <fmt/core.h>

#include <algorithm>

namespace holdfast {

Rounds::Rounds(Context& context, const std::optional<Address>& relay) : context_(context) {
  if (relay) relay_.emplace(context.runtime, *relay);
}

void Rounds::enter(const Placement& placement) {
  const std::optional<std::size_t> rank = placement.group.rank_of(context_.charter.self());
  view_ = placement.view;
  group_ = rank ? placement.group : WorkerGroup{};
  rank_ = rank.value_or(0);
  relay_has_failed_ = false;
  begun_ = 0;
  for (Outbox* outbox : {&next_, &current_, &previous_}) outbox->assign(members(), {});
  std::erase_if(inboxes_, [&](const auto& entry) { return entry.first.first < view_; });

  peers_.clear();
  for (std::size_t member = 0; member < members() && !group_.is_relayed; ++member) {
    if (member == rank_) continue;
    peers_.try_emplace(member, context_.runtime, group_.members[member].holder.address);
  }
  on_tick();
  if (!relay_) return;
  context_.send(relay_->link(), RelayRound{.view = view_});
  relay_has_failed_ = group_.is_relayed && relay_->link() == LinkId::none;
}

Share& Rounds::add(std::size_t to, Payload payload) {
  return next_[to].emplace_back(Consignment{.payload = std::move(payload)}).share;
}

void Rounds::begin() {
  inboxes_.erase({view_, begun_ - 1});
  for (std::size_t to = 0; to < members(); ++to) {
    if (next_[to].empty()) add(to);
    for (std::uint32_t index = 0; index < next_[to].size(); ++index) {
      Share& share = next_[to][index].share;
      share.view = view_;
      share.round = begun_;
      share.from = static_cast<std::uint32_t>(rank_);
      share.to = static_cast<std::uint32_t>(to);
      share.index = index;
      share.count = static_cast<std::uint32_t>(next_[to].size());
    }
  }
  ++begun_;
  std::swap(previous_, current_);
  std::swap(current_, next_);
  for (std::vector<Consignment>& shares : next_) shares.clear();

  for (const auto& [member, peer] : peers_) send(peer.link(), current_, member);
  if (group_.is_relayed) send_to_relay();
}

void Rounds::send(LinkId link, const Outbox& outbox, std::size_t to) {
  for (const Consignment& sent : outbox[to]) context_.send(link, sent.share, sent.payload);
}

void Rounds::send_to_relay() {
  if (relay_has_failed_) return;
  RelayRound round{.view = view_, .self = static_cast<std::uint32_t>(rank_)};
  for (std::size_t member = 0; member < members(); ++member) {
    round.workers.push_back(group_.members[member].holder.index);
    if (member != rank_) send(relay_->link(), current_, member);
  }
  context_.send(relay_->link(), round);
}

bool Rounds::is_over() {
  const Inbox& inbox = inboxes_[{view_, begun_ - 1}];
  const bool has_all =
      inbox.size() + 1 == members() && std::ranges::all_of(inbox, [](const auto& entry) {
        return entry.second.size() == entry.second.front().share.count;
      });
  if (!has_all) return false;
  for (std::vector<Consignment>& shares : previous_) shares.clear();
  return true;
}

std::span<const Consignment> Rounds::from(std::size_t member) const {
  return member == rank_ ? current_[member] : inboxes_.at({view_, begun_ - 1}).at(member);
}

void Rounds::received(LinkId link, Message message, Payload payload) {
  if (const auto* share = as<Share>(message)) return keep(*share, std::move(payload));
  if (as<Pulse>(message) == nullptr) return;
  // A link carries shares one way, so only an echo shows that it works.
  for (auto& [member, peer] : peers_) {
    if (peer.link() == link) return peer.heard();
  }
  context_.send(link, Pulse{});
}

void Rounds::keep(const Share& share, Payload payload) {
  if (share.view < view_ || (share.view == view_ && share.round + 1 < begun_)) return;
  // The master has already given up the views in between.
  std::erase_if(inboxes_, [&](const auto& entry) {
    return entry.first.first > view_ && entry.first.first < share.view;
  });
  // A new link repeats each round from its first share.
  std::vector<Consignment>& shares = inboxes_[{share.view, share.round}][share.from];
  if (share.index == shares.size()) shares.push_back({share, std::move(payload)});
}

void Rounds::closed(LinkId link, std::string_view why) {
  if (relay_ && relay_->link() == link) {
    context_.log(fmt::format("no link to the MPI relay: {}", why));
    relay_has_failed_ = group_.is_relayed;
    relay_->lost(why);
  }
  for (auto& [member, peer] : peers_) {
    if (peer.link() != link) continue;
    if (why != peer.last_failure()) {
      context_.log(fmt::format("no link to the worker at {}: {}", to_string(peer.address()), why));
    }
    peer.lost(why);
  }
}

void Rounds::on_tick() {
  if (relay_) relay_->redial();
  for (auto& [member, peer] : peers_) {
    if (!peer.redial()) continue;
    context_.send(peer.link(), Pulse{});
    send(peer.link(), previous_, member);
    send(peer.link(), current_, member);
  }
}

void Rounds::describe(GroupReport& report) const {
  report.rounds = begun_;
  report.has_relay = relay_.has_value();
  report.relay_has_failed = relay_has_failed_;
  report.unreachable = Incarnation::none;
  for (const auto& [member, peer] : peers_) {
    if (peer.failing_for() > context_.charter.timeout()) {
      report.unreachable = group_.members[member].holder.incarnation;
    }
  }
}

}  // namespace holdfast
