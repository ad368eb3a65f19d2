#include "allreduce/relay.h"

#include <algorithm>
#include <cstring>

namespace holdfast {
namespace {

/// A run is shares end to end: each is a label, which is this and its message, and its payload.
struct PackedShare {
  std::uint64_t message_bytes = 0;
  std::uint64_t payload_floats = 0;

  /// Whole cache lines, so that the payload is aligned.
  std::size_t label_floats() const {
    constexpr std::size_t kLine = 64;
    return (sizeof(PackedShare) + message_bytes + kLine - 1) / kLine * kLine / sizeof(float);
  }
};

}  // namespace

RoundRelay::RoundRelay(Runtime& runtime, Connect connect, Duration patience, Log log)
    : runtime_(runtime), connect_(std::move(connect)), patience_(patience), log_(std::move(log)) {}

void RoundRelay::on_frame(LinkId link, std::span<const std::byte> bytes, Payload payload) {
  Message message;
  try {
    message = codec_.decode(bytes);
  } catch (const Error&) {
    return runtime_.close(link);
  }
  if (const auto* share = as<Share>(message); share != nullptr && enter(link, share->view)) {
    queued_.push_back({*share, std::move(payload)});
  }
  if (const auto* round = as<RelayRound>(message);
      round != nullptr && enter(link, round->view) && !round->workers.empty()) {
    due_ = *round;
    start();
  }
}

// A worker's death alone aborts nothing, or the other relays might take that for a failure of MPI.
bool RoundRelay::enter(LinkId link, View view) {
  if (view <= view_) return view == view_ && link == link_;
  link_ = link;
  view_ = view;
  queued_.clear();
  due_.reset();
  if (group_) group_->abort("the workers have regrouped");
  return true;
}

void RoundRelay::on_tick() {
  if (!is_stopped_) return;
  if (!is_carrying_) return runtime_.exit(kFinished);
  group_->abort("the job has ended");
}

void RoundRelay::start() {
  if (is_carrying_ || !due_ || is_stopped_) return;
  const RelayRound round = *std::exchange(due_, std::nullopt);
  if (std::exchange(group_view_, view_) != view_) {
    Roster roster{.id = static_cast<GroupId>(view_), .self = rank_at(round.self)};
    for (const std::uint32_t index : round.workers) {
      roster.names.push_back(to_string(ReplicaName{.role = Role::worker, .index = index}));
    }
    group_.reset();
    try {
      group_ = connect_(std::move(roster), round.workers);
    } catch (const Error& error) {
      return fail(error.what());
    }
  }
  is_carrying_ = true;
  deadline_ = runtime_.now() + patience_;
  std::swap(outgoing_, queued_);
  runtime_.run(
      Background::compute, [this] { carry(); },
      [this](const std::exception_ptr& error) {
        is_carrying_ = false;
        outgoing_.clear();
        if (group_view_ == view_ && !is_stopped_) error ? fail(message_of(error)) : deliver();
        start();
      });
}

void RoundRelay::carry() {
  std::vector<PiecewiseExchange::Stream> streams(group_->roster().size());
  std::deque<std::vector<float>> labels;
  for (const auto& [share, payload] : outgoing_) {
    const std::span<const std::byte> message = packer_.encode(&share);
    const PackedShare head{.message_bytes = message.size(), .payload_floats = payload.count};
    std::vector<float>& label = labels.emplace_back(head.label_floats());
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(label));
    std::memcpy(bytes.data(), &head, sizeof head);
    std::ranges::copy(message, bytes.subspan(sizeof head).begin());
    streams.at(share.to).emplace_back(label);
    streams.at(share.to).push_back(payload.values());
  }
  incoming_ = exchange_.exchange(*group_, streams, deadline_);
}

void RoundRelay::deliver() {
  for (const Payload& incoming : std::exchange(incoming_, {})) deliver(incoming);
}

void RoundRelay::deliver(const Payload& incoming) {
  const std::span<const float> values = incoming.values();
  for (std::size_t offset = 0; offset < values.size();) {
    PackedShare head;
    std::memcpy(static_cast<void*>(&head), &values[offset], sizeof head);
    const auto message =
        std::as_bytes(values.subspan(offset)).subspan(sizeof head, head.message_bytes);
    offset += head.label_floats();
    runtime_.send(link_, message,
                  head.payload_floats > 0
                      ? Payload{incoming.buffer, incoming.offset + offset, head.payload_floats}
                      : Payload{});
    offset += head.payload_floats;
  }
}

void RoundRelay::fail(const std::string& why) {
  log_("a round over MPI has failed: " + why);
  runtime_.close(std::exchange(link_, LinkId::none));
}

}  // namespace holdfast
