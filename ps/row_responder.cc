#include "ps/row_responder.h"

#include <bit>
#include <utility>

#include "core/protocol/packed_arrays.h"

namespace holdfast {

void RowResponder::answer(LinkId link, const PullRows& pull, Step version, const Payload& ids,
                          const ShardState& state) {
  ahead_.reset();
  if (pull.is_ahead && version != state.step() + 1) return;
  if (pull.as_saved ? pull.version != state.step() : version + 1 < state.step()) {
    return context_.send(link, PulledRows{.serial = pull.serial, .is_gone = true});
  }
  const auto table_of = [&](std::size_t list) -> const RowTable& {
    return state.tables[list % state.tables.size()];
  };
  std::size_t floats = 0;
  lists_ = 0;
  for (PackedArrayReader reader(ids); !reader.is_done(); ++lists_) {
    if (lists_ == ids_.size()) ids_.emplace_back();
    // The ids are garbage only if the worker has reused their memory for a later pull.
    if (!reader.take_ids(ids_[lists_], state.ids)) return;
    floats += ids_[lists_].size() * table_of(lists_).width();
  }
  last_rows_ = pool_.take(floats);
  last_patch_.reset();
  std::span<float> rest = last_rows_->values();
  for (std::size_t list = 0; list < lists_; ++list) {
    const std::size_t count = ids_[list].size() * table_of(list).width();
    if (pull.as_saved) {
      table_of(list).read_as_saved(ids_[list], rest.first(count));
    } else {
      table_of(list).read(version, ids_[list], rest.first(count), threads_);
    }
    rest = rest.subspan(count);
  }
  if (pull.is_ahead) ahead_ = pull;
  context_.send(link, PulledRows{.serial = pull.serial}, {.buffer = last_rows_, .count = floats});
}

void RowResponder::patch(LinkId link, const Pull& pull, ShardState& state) {
  if (!ahead_ || ahead_->view != pull.view || ahead_->version != pull.version ||
      state.step() != pull.version) {
    return;
  }
  patch_.serial = std::exchange(ahead_, std::nullopt)->serial;
  patch_.counts.clear();
  updated_.resize(std::max(updated_.size(), lists_));
  std::size_t floats = 0;
  for (std::size_t list = 0; list < lists_; ++list) {
    RowTable& table = state.tables[list % state.tables.size()];
    table.find_updated(ids_[list], updated_[list]);
    patch_.counts.push_back(static_cast<std::uint32_t>(updated_[list].size()));
    floats += updated_[list].size() * (1 + table.width());
  }
  last_patch_ = pool_.take(floats);
  float* next = last_patch_->values().data();
  for (std::size_t list = 0; list < lists_; ++list) {
    const RowTable& table = state.tables[list % state.tables.size()];
    for (const RowTable::Updated& each : updated_[list]) *next++ = std::bit_cast<float>(each.asked);
    const std::span<float> rows(next, updated_[list].size() * table.width());
    table.read_updated(updated_[list], rows);
    next += rows.size();
  }
  context_.send(link, patch_, {.buffer = last_patch_, .count = floats});
}

}  // namespace holdfast
