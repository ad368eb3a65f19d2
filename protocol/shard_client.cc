#include "protocol/shard_client.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"

namespace holdfast {

ShardClient::ShardClient(Context& context, const Placement& placement)
    : context_(context),
      view_(placement.view),
      answers_(placement.shards.size()),
      weights_(placement.shards.size()) {
  for (const ShardPlacement& shard : placement.shards) {
    peers_.emplace_back(context.runtime, shard.primary.address).redial();
  }
}

void ShardClient::pull(Step version) {
  release();
  wanted_ = version;
  for (std::size_t shard = 0; shard < shards(); ++shard) ask(shard);
}

void ShardClient::release() {
  ++serial_;
  wanted_.reset();
  answered_ = 0;
  std::ranges::fill(weights_, Payload{});
}

void ShardClient::ask(std::size_t shard) {
  context_.send(
      peers_[shard].link(),
      Pull{.view = view_, .shard = shard_at(shard), .version = *wanted_, .serial = serial_});
}

void ShardClient::push(ShardId shard, Push& message, const std::shared_ptr<Buffer>& gradient) {
  message.view = view_;
  message.shard = shard;
  const FloatRange range = context_.charter.blocks.range_of(shard, shards());
  context_.send(peers_[index_of(shard)].link(), message,
                gradient ? Payload{.buffer = gradient, .offset = range.offset, .count = range.count}
                         : Payload{});
}

bool ShardClient::received(LinkId link, Message message, Payload payload) {
  const std::optional<std::size_t> shard = shard_of(link);
  if (!shard) return false;
  peers_[*shard].heard();
  if (const auto* gone = as<Superseded>(message); gone != nullptr && gone->serial == serial_) {
    pull(gone->oldest);
  }
  const auto* answer = as<Weights>(message);
  if (answer != nullptr && answer->serial == serial_ && answers_[*shard].serial != serial_) {
    expect(payload.count == context_.charter.blocks.range_of(shard_at(*shard), shards()).count,
           "weights fill their shard");
    answers_[*shard] = *answer;
    weights_[*shard] = std::move(payload);
    ++answered_;
  }
  return true;
}

bool ShardClient::closed(LinkId link, std::string_view why) {
  const std::optional<std::size_t> shard = shard_of(link);
  if (!shard) return false;
  Peer& peer = peers_[*shard];
  if (why != peer.last_failure()) {
    context_.log(fmt::format("no link to the server at {}: {}", to_string(peer.address()), why));
  }
  peer.lost(why);
  return true;
}

bool ShardClient::redial() {
  bool dialled = false;
  for (std::size_t shard = 0; shard < shards(); ++shard) {
    if (!peers_[shard].redial()) continue;
    dialled = true;
    if (wanted_ && answers_[shard].serial != serial_) ask(shard);
  }
  return dialled;
}

std::optional<ShardId> ShardClient::unreachable() const {
  for (std::size_t shard = 0; shard < shards(); ++shard) {
    if (peers_[shard].failing_for() > context_.charter.timeout()) return shard_at(shard);
  }
  return std::nullopt;
}

std::optional<std::size_t> ShardClient::shard_of(LinkId link) const {
  const auto found = std::ranges::find(peers_, link, &Peer::link);
  if (found == peers_.end()) return std::nullopt;
  return found - peers_.begin();
}

}  // namespace holdfast
