#include "ps/follower.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"

namespace holdfast {

void Follower::pair_with(const Address& primary, Pairing pairing) {
  if (pairing == pairing_) return;
  pairing_ = pairing;
  primary_.emplace(context_.runtime, primary);
  on_tick();
}

void Follower::on_tick() {
  if (!primary_->redial()) return;
  partial_ = {};
  context_.send(primary_->link(),
                Follow{.shard = shard_, .pairing = pairing_, .attempt = ++attempts_});
}

bool Follower::received(LinkId link, Message message, Payload payload) {
  if (link != primary_->link()) return false;
  primary_->heard();
  if (const auto* update = as<Update>(message)) {
    receive(*update, payload);
  } else if (const auto* part = as<SnapshotPart>(message)) {
    receive(*part, std::move(payload));
  }
  return true;
}

bool Follower::closed(LinkId link, std::string_view why) {
  if (link != primary_->link()) return false;
  primary_->lost(why);
  return true;
}

void Follower::receive(const SnapshotPart& part, Payload payload) {
  switch (part.kind) {
    case SnapshotPart::Kind::previous_weights:
      partial_.previous = {.progress = part.progress, .weights = std::move(payload)};
      partial_.previous_decisions = part.decisions;
      return;
    case SnapshotPart::Kind::slots:
      partial_.slots = std::move(payload);
      return;
    case SnapshotPart::Kind::weights:
      break;
  }
  state_->versions.reset(part.progress, [&](std::span<float> weights, std::span<float> slots) {
    expect(payload.count == weights.size() && partial_.slots.count == slots.size(),
           "a snapshot fills its shard");
    std::ranges::copy(payload.values(), weights.begin());
    std::ranges::copy(partial_.slots.values(), slots.begin());
  });
  if (partial_.previous) state_->versions.set_previous(*partial_.previous);
  state_->decisions = part.decisions;
  state_->previous_decisions = partial_.previous_decisions;
  partial_ = {};
  has_version_ = true;
  context_.log(fmt::format("follows shard {} from step {}", index_of(shard_), state_->step()));
  context_.send(primary_->link(), Applied{.version = state_->step()});
}

void Follower::receive(const Update& update, const Payload& gradient) {
  expect(has_version_ && update.progress.step == state_->step() + 1, "updates come in order");
  state_->versions.update(update.progress, update.weight,
                          [&](std::size_t offset, std::size_t count) {
                            return gradient.values().subspan(offset, count);
                          });
  std::swap(state_->previous_decisions, state_->decisions);
  state_->decisions = update.decisions;
  context_.send(primary_->link(), Applied{.version = state_->step()});
}

std::unique_ptr<ShardState> Follower::promote() {
  expect(has_version_, "only a follower that has caught up is promoted");
  return std::move(state_);
}

}  // namespace holdfast
