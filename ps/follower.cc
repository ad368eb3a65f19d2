#include "ps/follower.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/copy.h"
#include "core/base/error.h"
#include "core/protocol/packed_arrays.h"

namespace holdfast {
namespace {

constexpr const char* kPayloadIsIntact = "a primary leaves a payload as it is until it is answered";

}  // namespace

void Follower::pair_with(const Address& primary, Pairing pairing) {
  if (pairing == pairing_) return;
  pairing_ = pairing;
  is_whole_ = false;
  primary_.emplace(context_.runtime, primary);
  on_tick();
}

void Follower::on_tick() {
  if (!primary_->redial()) return;
  partial_ = {};
  row_gradients_ = {};
  context_.send(primary_->link(),
                Follow{.shard = shard_,
                       .pairing = pairing_,
                       .attempt = ++attempts_,
                       .holds = is_whole_ ? std::optional(state_->step()) : std::nullopt});
}

bool Follower::received(LinkId link, Message message, Payload payload) {
  if (link != primary_->link()) return false;
  primary_->heard();
  if (const auto* update = as<Update>(message)) {
    receive(*update, payload);
  } else if (const auto* part = as<SnapshotPart>(message)) {
    receive(*part, std::move(payload));
  } else if (const auto* rows = as<SnapshotRows>(message)) {
    receive(*rows, payload);
  } else if (as<SnapshotEnd>(message) != nullptr) {
    receive_undo(payload);
  } else if (as<RowGradients>(message) != nullptr) {
    row_gradients_ = std::move(payload);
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
    copy_floats(payload.values(), weights);
    copy_floats(partial_.slots.values(), slots);
  });
  if (partial_.previous) state_->versions.set_previous(*partial_.previous);
  state_->decisions = part.decisions;
  state_->previous_decisions = partial_.previous_decisions;
  state_->last_ordered.reset();
  state_->clear_tables(context_.config);
  partial_ = {};
  answer();
}

void Follower::receive(const SnapshotRows& rows, const Payload& payload) {
  RowTable& table = state_->tables.at(rows.table);
  RowRun run;
  PackedArrayReader reader(payload);
  expect(reader.take(run.heads) && reader.take(run.values), kPayloadIsIntact);
  table.reserve(partial_.next == 0 ? rows.ids : 0);
  table.copy_in(run);
  ++partial_.runs;
  partial_.table = rows.next ? rows.table : rows.table + 1;
  partial_.next = rows.next.value_or(0);
  answer();
}

void Follower::receive_undo(const Payload& payload) {
  PackedArrayReader reader(payload);
  for (RowTable& table : state_->tables) {
    RowSet undo;
    expect(reader.take_ids(undo.ids, state_->ids) && reader.take(undo.values), kPayloadIsIntact);
    table.set_undo(std::move(undo));
  }
  is_whole_ = true;
  context_.log(fmt::format("follows shard {} from step {}", index_of(shard_), state_->step()));
  answer();
}

void Follower::receive(const Update& update, const Payload& gradient) {
  expect(update.step == state_->step() + 1, "updates come in order");
  expect(unpack(std::exchange(row_gradients_, {}), context_.config.model.layout.tables, state_->ids,
                rows_),
         kPayloadIsIntact);
  if (!is_whole_) skip_missing_rows();
  clipping_.prepare(update.gradient_norm, update.weight);
  state_->update_tables(clipping_.clip(rows_), update.weight);
  if (shard_ == kLeadShard) state_->begin_decisions(update.ordered);
  state_->decisions.save_at = update.save_at;
  Progress& next = state_->versions.next_progress(update.slices, context_.config.job.train,
                                                  context_.config.model.layout);
  next.gradient_norm = update.gradient_norm;
  state_->versions.update(next, update.weight, [&](std::size_t offset, std::size_t count) {
    const FloatRange coded = decoder_.coded_range({.offset = offset, .count = count});
    return clipping_.clip(
        offset, decoder_.decode(gradient.values().subspan(coded.offset, coded.count), 0), 0);
  });
  answer();
}

void Follower::skip_missing_rows() {
  for (std::size_t table = partial_.table; table < rows_.size(); ++table) {
    std::vector<RowId>& ids = rows_[table].ids;
    ids.erase(std::ranges::lower_bound(ids, table == partial_.table ? partial_.next : 0),
              ids.end());
  }
}

void Follower::answer() {
  context_.send(primary_->link(),
                Applied{.version = state_->step(), .runs = partial_.runs, .is_whole = is_whole_});
}

std::unique_ptr<ShardState> Follower::promote() {
  expect(is_whole_, "only a follower that has caught up is promoted");
  return std::move(state_);
}

}  // namespace holdfast
