#include "tests/sim/network.h"

#include <unistd.h>

#include <algorithm>

#include "tests/sim/process.h"

namespace holdfast::sim {
namespace {

constexpr Duration kSweepEvery = std::chrono::milliseconds(40);
/// Now and then one link stands still while the others run several steps ahead.
constexpr double kLostPacketChance = 0.02;
constexpr Duration kRetransmit = std::chrono::milliseconds(250);

Payload copy_of(const Payload& payload) {
  if (payload.empty()) return {};
  auto copy = std::make_shared<Buffer>(payload.count, Memory::heap);
  std::ranges::copy(payload.values(), copy->values().begin());
  return Payload::whole(copy);
}

}  // namespace

Network::Network(World& world, Duration latency, Duration timeout)
    : world_(world), latency_(latency), timeout_(timeout), lost_packet_chance_(kLostPacketChance) {
  sweep();
}

void Network::open_port(const Address& address, const std::shared_ptr<Process>& acceptor) {
  ports_[to_string(address)] = acceptor;
  for (const LinkId link : links()) {
    const End& end = ends_.at(link);
    if (end.awaits_port) world_.after({}, [this, peer = end.peer] { pump(peer); });
  }
}

void Network::close_port(const Address& address) { ports_.erase(to_string(address)); }

LinkId Network::dial(Process& dialler, const Address& address) {
  const auto near = static_cast<LinkId>(++last_link_);
  const auto far = static_cast<LinkId>(++last_link_);
  ends_[near] = {.host = dialler.host(),
                 .process = dialler.weak_from_this(),
                 .owner = dialler.identity().incarnation,
                 .peer = far,
                 .stuck_since = world_.now()};
  ends_[far] = {.host = address.host,
                .peer = near,
                .awaits_port = to_string(address),
                .stuck_since = world_.now()};
  ends_at_[dialler.host()].push_back(near);
  ends_at_[address.host].push_back(far);
  world_.after(world_.up_to(latency_), [this, near] { pump(near); });
  return near;
}

void Network::send(LinkId link, std::span<const std::byte> message, const Payload& payload) {
  const auto found = ends_.find(link);
  if (found == ends_.end() || !found->second.is_open) return;
  End& end = found->second;
  if (spy) spy(*end.process.lock(), link, message);
  const bool is_shared =
      !payload.empty() && payload.buffer->file() && ends_.at(end.peer).host == end.host;
  enqueue(link, {.message = std::vector(message.begin(), message.end()),
                 .payload = is_shared ? map(end, payload) : payload});
}

Payload Network::map(End& sender, const Payload& payload) {
  std::erase_if(sender.mappings, [](const Mapping& mapping) { return mapping.source.expired(); });
  auto known = std::ranges::find(sender.mappings, payload.buffer,
                                 [](const Mapping& mapping) { return mapping.source.lock(); });
  if (known == sender.mappings.end()) {
    FileDescriptor file(::dup(payload.buffer->file().get()));
    known =
        sender.mappings.insert(known, {payload.buffer, std::make_shared<Buffer>(std::move(file))});
  }
  return {.buffer = known->mapped, .offset = payload.offset, .count = payload.count};
}

void Network::close(LinkId link) {
  const auto end = ends_.find(link);
  if (end != ends_.end() && std::exchange(end->second.is_open, false)) enqueue(link, {});
}

void Network::abandon(const Process& process) {
  for (const LinkId link : links_at(process.host())) {
    End& end = ends_.at(link);
    if (!end.is_open || end.process.lock().get() != &process) continue;
    end.sent.resize(world_.below(end.sent.size() + 1));
    close(link);
  }
}

std::vector<LinkId> Network::links() const {
  std::vector<LinkId> all;
  all.reserve(ends_.size());
  for (const auto& [link, end] : ends_) all.push_back(link);
  std::ranges::sort(all);
  return all;
}

const std::vector<LinkId>& Network::links_at(const std::string& host) {
  std::vector<LinkId>& own = ends_at_[host];
  std::erase_if(own, [this](LinkId link) { return !ends_.contains(link); });
  return own;
}

void Network::enqueue(LinkId link, Frame frame) {
  std::deque<Frame>& sent = ends_.at(link).sent;
  const Duration delay = world_.up_to(world_.chance(lost_packet_chance_) ? kRetransmit : latency_);
  frame.due = std::max(world_.now() + delay, sent.empty() ? Instant{} : sent.back().due);
  world_.at(frame.due, [this, link] { pump(link); });
  sent.push_back(std::move(frame));
}

// Delivering runs the receiver, which may do anything to the links, so each is looked up afresh.
void Network::pump(LinkId link) {
  while (ends_.contains(link)) {
    End& end = ends_.at(link);
    const LinkId peer = end.peer;
    if (cuts_.contains({end.host, ends_.at(peer).host})) return;
    if (ends_.at(peer).awaits_port && !accept(peer)) return;
    end.stuck_since = world_.now();
    if (end.sent.empty() || end.sent.front().due > world_.now()) return;
    const auto& message = end.sent.front().message;
    if (gate && message && !gate(link, end.owner, ends_.at(peer).owner, *message)) return;
    Frame frame = std::move(end.sent.front());
    end.sent.pop_front();
    deliver(link, std::move(frame));
  }
}

bool Network::accept(LinkId link) {
  End& end = ends_.at(link);
  if (cuts_.contains({end.host, ends_.at(end.peer).host})) return false;
  const auto port = ports_.find(*end.awaits_port);
  if (port == ports_.end()) {
    reset(link, "Connection refused");
    return false;
  }
  const std::shared_ptr<Process> acceptor = port->second.lock();
  if (!acceptor || !acceptor->is_running()) return false;
  end.process = acceptor;
  end.owner = acceptor->identity().incarnation;
  end.awaits_port.reset();
  return true;
}

void Network::deliver(LinkId link, Frame frame) {
  const End& sender = ends_.at(link);
  const LinkId peer = sender.peer;
  const End& receiver = ends_.at(peer);
  if (!frame.message) {
    hang_up(peer, "the peer closed it");
    ends_.erase(link);
    ends_.erase(peer);
    return;
  }
  const std::shared_ptr<Process> process = receiver.process.lock();
  if (!process || !receiver.is_open) return;
  const bool is_mapped =
      std::ranges::count(sender.mappings, frame.payload.buffer, &Mapping::mapped) > 0;
  if (!is_mapped) frame.payload = copy_of(frame.payload);
  process->receive(peer, std::move(*frame.message), std::move(frame.payload));
}

void Network::hang_up(LinkId link, const std::string& why) {
  End& end = ends_.at(link);
  if (!std::exchange(end.is_open, false)) return;
  world_.after({}, [process = end.process, link, why] {
    if (const std::shared_ptr<Process> owner = process.lock()) owner->lose(link, why);
  });
}

void Network::reset(LinkId link, const std::string& why) {
  const LinkId peer = ends_.at(link).peer;
  hang_up(link, why);
  hang_up(peer, why);
  ends_.erase(link);
  ends_.erase(peer);
}

void Network::sweep() {
  for (const LinkId link : links()) {
    if (ends_.contains(link) && !ends_.at(link).awaits_port) pump(link);
    if (!ends_.contains(link) || ends_.at(link).awaits_port) continue;
    const End& end = ends_.at(link);
    const End& peer = ends_.at(end.peer);
    const auto cut = cuts_.find({end.host, peer.host});
    const bool has_deadline = peer.awaits_port || (cut != cuts_.end() && cut->second);
    if (has_deadline && world_.now() - end.stuck_since > timeout_) reset(link, "timed out");
  }
  world_.after(kSweepEvery, [this] { sweep(); });
}

void Network::cut(const std::string& from, const std::string& to, bool breaks) {
  cuts_[{from, to}] = breaks;
}

void Network::mend(const std::string& from, const std::string& to) { cuts_.erase({from, to}); }

void Network::break_link(LinkId link) {
  if (ends_.contains(link)) reset(link, "reset");
}

void Network::break_any() {
  if (!ends_.empty()) break_link(world_.pick(links()));
}

}  // namespace holdfast::sim
