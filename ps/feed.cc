#include "ps/feed.h"

#include <algorithm>

namespace holdfast {
namespace {

/// The most memory, and the most updates, that may wait for a follower that is catching up.
constexpr std::size_t kBacklogFloats = std::size_t{64} << 20U;
constexpr std::size_t kBacklogUpdates = 16;

}  // namespace

Feed::Feed(Context& context, Pairing pairing, FloatRange range)
    : context_(context),
      pairing_(pairing),
      gradients_(range.count, context.charter.memory),
      most_unanswered_(
          std::clamp<std::size_t>(kBacklogFloats / (range.count + 1), 2, kBacklogUpdates)) {}

Feed::~Feed() {
  if (link_ != LinkId::none) context_.runtime.close(link_);
}

void Feed::follow(LinkId link, const Follow& request, const ShardState& state) {
  if (request.attempt <= attempt_) return context_.runtime.close(link);
  if (link_ != LinkId::none) context_.runtime.close(link_);
  link_ = link;
  attempt_ = request.attempt;
  if (unanswered_.empty()) owed_since_ = context_.now();

  using Kind = SnapshotPart::Kind;
  const Version& newest = state.versions.newest();
  Unanswered snapshot{.version = state.step(),
                      .payloads = {newest.weights, state.versions.slots()}};
  if (const Version* previous = state.versions.previous()) {
    snapshot.payloads[2] = previous->weights;
    context_.send(
        link, SnapshotPart{Kind::previous_weights, previous->progress, state.previous_decisions},
        previous->weights);
  }
  context_.send(link, SnapshotPart{.kind = Kind::slots}, state.versions.slots());
  context_.send(link, SnapshotPart{Kind::weights, newest.progress, state.decisions},
                newest.weights);
  unanswered_.assign(1, snapshot);
}

void Feed::applied(Step version) {
  applied_ = version;
  owed_since_ = context_.now();
  std::erase_if(unanswered_, [&](const Unanswered& sent) { return sent.version <= version; });
}

bool Feed::is_full() const { return unanswered_.size() >= (applied_ ? 1 : most_unanswered_); }

std::shared_ptr<Buffer> Feed::take_buffer() {
  return link_ == LinkId::none ? nullptr : gradients_.take();
}

void Feed::send(const Progress& next, const Decisions& decisions, double weight,
                const std::shared_ptr<Buffer>& gradient) {
  update_.progress = next;
  update_.decisions = decisions;
  update_.weight = weight;
  if (unanswered_.empty()) owed_since_ = context_.now();
  unanswered_.push_back({.version = next.step, .payloads = {Payload::whole(gradient)}});
  context_.send(link_, update_, unanswered_.back().payloads[0]);
}

Duration Feed::late_for() const {
  return unanswered_.empty() ? Duration{} : context_.now() - owed_since_;
}

}  // namespace holdfast
