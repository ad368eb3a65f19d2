#include "collectives/host_exchange.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/protocol/actor.h"

namespace holdfast {

HostExchange::HostExchange(Runtime& runtime, Options options)
    : runtime_(runtime), options_(std::move(options)) {
  if (options_.relay) relay_.emplace(runtime, *options_.relay);
}

void HostExchange::join(Roster roster) {
  roster_ = std::move(roster);
  failure_.reset();
  begun_ = 0;
  is_over_ = true;
  current_.clear();
  previous_.clear();
  std::erase_if(inboxes_, [&](const auto& entry) { return entry.first.first < roster_.id; });

  peers_.clear();
  for (std::size_t member = 0; member < members(); ++member) {
    if (member == rank() || is_relayed(member)) continue;
    peers_.try_emplace(member, runtime_, roster_.members[member].address);
  }
  // The relay stops polling for the blocks of the last roster.
  if (relay_) send(relay_->link(), Heartbeat{});
  if (relay_ && !relay_asked_at_) relay_asked_at_ = runtime_.now();
  if (!is_relay_linked_) fail_if_relay_is_needed("it has not answered");
  on_tick();
}

bool HostExchange::is_relayed(std::size_t member) const {
  if (member == rank() || roster_.mpi == Roster::Mpi::nobody) return false;
  return roster_.mpi == Roster::Mpi::everybody ||
         roster_.members[member].address.host != roster_.members[rank()].address.host;
}

void HostExchange::begin(Round round, Instant deadline) {
  if (failure_) return;
  expect(is_over_ && round.size() == members(), "a round follows one that is over, and is whole");
  inboxes_.erase({roster_.id, begun_ - 1});
  for (std::vector<ExchangeBlock>& blocks : round) {
    if (blocks.empty()) blocks.emplace_back();
  }
  previous_ = std::exchange(current_, std::move(round));
  is_over_ = false;
  deadline_ = deadline;
  // Each member starts with its neighbour, so that they do not all send to one member first.
  for (std::size_t step = 1; step < members(); ++step) {
    send(current_, begun_, (rank() + step) % members());
  }
  ++begun_;
  // The last member to begin finds the round over, and the others must not wait out its update.
  runtime_.flush();
}

template <class Body>
void HostExchange::send(LinkId link, const Body& body, const Payload& payload) {
  if (link != LinkId::none) runtime_.send(link, codec_.encode(&body), payload);
}

void HostExchange::send(const Round& round, std::uint64_t number, std::size_t to) {
  if (round.empty()) return;
  RelayedBlock message{.worker = roster_.members[to].index,
                       .block = {.exchange = roster_.id,
                                 .round = number,
                                 .from = roster_.members[rank()].incarnation,
                                 .count = static_cast<std::uint32_t>(round[to].size())}};
  for (const auto& [label, values] : round[to]) {
    message.block.label = label;
    if (is_relayed(to)) {
      send(relay_->link(), message, values);
    } else {
      send(peers_.at(to).link(), message.block, values);
    }
    ++message.block.index;
  }
}

bool HostExchange::has_arrived(std::size_t member) const {
  if (member == rank()) return true;
  const auto inbox = inboxes_.find({roster_.id, begun_ - 1});
  if (inbox == inboxes_.end()) return false;
  const auto arrivals = inbox->second.find(roster_.members[member].incarnation);
  return arrivals != inbox->second.end() && !arrivals->second.blocks.empty() &&
         arrivals->second.blocks.size() == arrivals->second.count;
}

RoundState HostExchange::poll() {
  if (failure_) return RoundState::failed;
  if (is_over_) return RoundState::over;
  std::size_t first = 0;
  while (first < members() && has_arrived(first)) ++first;
  if (first == members()) {
    is_over_ = true;
    previous_.clear();
    return RoundState::over;
  }
  if (runtime_.now() < deadline_) return RoundState::under_way;
  std::vector<std::string> awaited;
  for (std::size_t member = first; member < members(); ++member) {
    if (!has_arrived(member)) awaited.push_back(name_of(member));
  }
  abort(fmt::format("waited in vain for {}", fmt::join(awaited, ", ")));
  return RoundState::failed;
}

std::span<const ExchangeBlock> HostExchange::from(std::size_t member) const {
  if (member == rank()) return current_[member];
  return inboxes_.at({roster_.id, begun_ - 1}).at(roster_.members[member].incarnation).blocks;
}

void HostExchange::fail(ExchangeFailure failure) {
  if (!failure_) failure_ = std::move(failure);
}

void HostExchange::fail_if_relay_is_needed(std::string_view why) {
  for (std::size_t member = 0; member < members(); ++member) {
    if (!is_relayed(member)) continue;
    return fail({.why = fmt::format("no link to the MPI relay: {}", why), .is_of_mpi = true});
  }
}

void HostExchange::received(LinkId link, Message message, Payload payload) {
  if (const auto* block = as<BlockMessage>(message)) return keep(*block, std::move(payload));
  if (as<Heartbeat>(message) == nullptr) return;
  if (relay_ && relay_->link() == link) {
    is_relay_linked_ = true;
    relay_asked_at_.reset();
    return relay_->heard();
  }
  // A link carries blocks one way, so only an echo shows that it works.
  for (auto& [member, peer] : peers_) {
    if (peer.link() == link) return peer.heard();
  }
  send(link, Heartbeat{});
}

void HostExchange::keep(const BlockMessage& block, Payload payload) {
  const ExchangeId id = roster_.id;
  if (block.exchange < id || (block.exchange == id && block.round + 1 < begun_)) return;
  // The master has already given up the rosters in between.
  std::erase_if(inboxes_, [&](const auto& entry) {
    return entry.first.first > id && entry.first.first < block.exchange;
  });
  // A new link repeats each round from its first block.
  Arrivals& arrivals = inboxes_[{block.exchange, block.round}][block.from];
  if (block.index != arrivals.blocks.size()) return;
  arrivals.count = block.count;
  arrivals.blocks.push_back({block.label, std::move(payload)});
}

void HostExchange::closed(LinkId link, std::string_view why) {
  if (relay_ && relay_->link() == link) {
    is_relay_linked_ = false;
    relay_->lost(why);
    fail_if_relay_is_needed(why);
  }
  for (auto& [member, peer] : peers_) {
    if (peer.link() != link) continue;
    if (why != peer.last_failure()) {
      options_.log(fmt::format("no link to the worker at {}: {}", to_string(peer.address()), why));
    }
    peer.lost(why);
  }
}

void HostExchange::on_tick() {
  if (relay_ && relay_->redial()) send(relay_->link(), Heartbeat{});
  if (relay_asked_at_ && runtime_.now() - *relay_asked_at_ > options_.timeout) {
    is_relay_linked_ = false;
    fail_if_relay_is_needed("it does not answer");
  }
  for (auto& [member, peer] : peers_) {
    if (failure_ || !peer.redial()) continue;
    send(peer.link(), Heartbeat{});
    send(previous_, begun_ - 2, member);
    send(current_, begun_ - 1, member);
  }
}

void HostExchange::describe(GroupReport& report) const {
  report.rounds = begun_;
  report.has_relay = is_relay_linked_;
  report.has_failed = failure_.has_value();
  report.relay_has_failed = failure_ && failure_->is_of_mpi;
  report.unreachable = Incarnation::none;
  for (const auto& [member, peer] : peers_) {
    if (peer.failing_for() > options_.timeout) {
      report.unreachable = roster_.members[member].incarnation;
    }
  }
}

std::string HostExchange::name_of(std::size_t member) const {
  return to_string(ReplicaName{.role = Role::worker, .index = roster_.members[member].index});
}

}  // namespace holdfast
