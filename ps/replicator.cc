#include "ps/replicator.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/params/gradient_coding.h"

namespace holdfast {
namespace {

/// The most memory, and the most updates, that may wait for a follower that is catching up.
constexpr std::size_t kBacklogFloats = std::size_t{64} << 20U;
constexpr std::size_t kBacklogUpdates = 16;
/// Runs of rows that may be unanswered: the follower copies one in while the next ones are made and
/// sent.
constexpr std::size_t kRunsUnderWay = 3;

}  // namespace

Replicator::Replicator(Context& context, Pairing pairing, const ShardState& state)
    : context_(context),
      pairing_(pairing),
      state_(state),
      gradients_(GradientCoding(context.config.job.cluster.compression)
                     .floats_for(state.versions.range().count),
                 context.config.memory),
      row_gradients_(context.config.memory),
      most_unanswered_(std::clamp<std::size_t>(kBacklogFloats / (state.versions.range().count + 1),
                                               2, kBacklogUpdates)) {}

Replicator::~Replicator() {
  if (link_ != LinkId::none) context_.runtime.close(link_);
}

void Replicator::follow(LinkId link, const Follow& request) {
  if (request.attempt <= attempt_) return context_.runtime.close(link);
  if (link_ != LinkId::none) context_.runtime.close(link_);
  link_ = link;
  attempt_ = request.attempt;
  if (request.holds) {
    applied({.version = *request.holds, .is_whole = true});
    expect(*request.holds + unanswered_count_ == state_.step(), "unanswered updates are kept");
    for (const Unanswered& sent : std::span(unanswered_).first(unanswered_count_)) send(sent);
    return;
  }
  if (!awaits_answer()) waiting_since_ = context_.now();
  unanswered_.clear();
  unanswered_count_ = 0;
  snapshot_.emplace(context_.config.memory).next = state_.ids.first;
  send_dense();
  send_rows();
}

void Replicator::send_dense() {
  const auto send_part = [&](const SnapshotPart& part, const Payload& payload) {
    context_.send(link_, part, snapshot_->dense.emplace_back(payload));
  };
  using Kind = SnapshotPart::Kind;
  if (const Version* previous = state_.versions.previous()) {
    send_part({Kind::previous_weights, previous->progress, state_.previous_decisions},
              previous->weights);
  }
  send_part({.kind = Kind::slots}, state_.versions.slots());
  const Version& newest = state_.versions.newest();
  send_part({Kind::weights, newest.progress, state_.decisions}, newest.weights);
}

void Replicator::send_rows() {
  Snapshot& snapshot = *snapshot_;
  while (snapshot.table < state_.tables.size()) {
    if (snapshot.runs.size() == kRunsUnderWay) return;
    const RowTable& table = state_.tables[snapshot.table];
    const SnapshotRows rows{
        .table = static_cast<std::uint32_t>(snapshot.table),
        .ids = table.ids(),
        .next = table.copy_out(snapshot.next, context_.config.row_bounds.run, snapshot.run)};
    snapshot.writer.add<RowHead>(snapshot.run.heads);
    snapshot.writer.add<float>(snapshot.run.values);
    context_.send(link_, rows, snapshot.runs.emplace_back(snapshot.writer.seal()));
    snapshot.next = rows.next.value_or(state_.ids.first);
    if (!rows.next) ++snapshot.table;
  }
  if (snapshot.end) return;
  for (const RowTable& table : state_.tables) {
    snapshot.writer.add<RowId>(table.undo().ids);
    snapshot.writer.add<float>(table.undo().values);
  }
  context_.send(link_, SnapshotEnd{}, snapshot.end.emplace(snapshot.writer.seal()));
}

void Replicator::applied(const Applied& answer) {
  waiting_since_ = context_.now();
  while (unanswered_count_ > 0 && unanswered_.front().update.step <= answer.version) {
    unanswered_.front().gradient = unanswered_.front().rows = {};
    std::ranges::rotate(unanswered_, unanswered_.begin() + 1);
    --unanswered_count_;
  }
  if (answer.is_whole) {
    applied_ = answer.version;
    snapshot_.reset();
    return;
  }
  snapshot_->dense.clear();
  for (; snapshot_->runs_taken < answer.runs; ++snapshot_->runs_taken) snapshot_->runs.pop_front();
  send_rows();
}

bool Replicator::is_full() const { return unanswered_count_ >= (applied_ ? 1 : most_unanswered_); }

std::shared_ptr<Buffer> Replicator::take_buffer() {
  return link_ == LinkId::none ? nullptr : gradients_.take();
}

void Replicator::send(const ReadyUpdate& update, double weight,
                      const std::shared_ptr<Buffer>& gradient) {
  if (!awaits_answer()) waiting_since_ = context_.now();
  if (unanswered_count_ == unanswered_.size()) unanswered_.emplace_back();
  Unanswered& sent = unanswered_[unanswered_count_++];
  sent.update.step = state_.step() + 1;
  sent.update.slices.assign(update.slices.begin(), update.slices.end());
  sent.update.save_at = state_.decisions.save_at;
  sent.update.weight = weight;
  sent.update.gradient_norm = update.gradient_norm.value();
  sent.update.ordered = update.ordered;
  sent.gradient = Payload::whole(gradient);
  sent.rows = pack(update.rows, state_.ids, row_gradients_);
  send(sent);
}

void Replicator::send(const Unanswered& sent) {
  if (!sent.rows.empty()) context_.send(link_, RowGradients{}, sent.rows);
  context_.send(link_, sent.update, sent.gradient);
}

bool Replicator::awaits_answer() const { return snapshot_ || unanswered_count_ > 0; }

Duration Replicator::late_for() const {
  return awaits_answer() ? context_.now() - waiting_since_ : Duration{};
}

}  // namespace holdfast
