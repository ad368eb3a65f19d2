#include "ps/pull_responder.h"

#include <utility>

#include "core/protocol/packed_arrays.h"

namespace holdfast {

Payload PullResponder::answer(LinkId link, const Pull& pull, Step published) {
  const Versions& versions = state_.versions;
  const Step wanted = order_.version_of_weights(pull.version, published);
  const bool is_newest = wanted == state_.step();
  const Version* previous = versions.previous();
  const Version* version = is_newest ? &versions.newest() : previous;
  if (version == nullptr || version->progress.step != wanted) {
    const Step oldest = previous != nullptr ? previous->progress.step : published;
    context_.send(link, Superseded{.serial = pull.serial, .oldest = oldest});
    return {};
  }
  answer_.serial = pull.serial;
  answer_.newest = published;
  fill_answer(version->progress, is_newest ? state_.decisions : state_.previous_decisions,
              pull.lanes);
  context_.send(
      link, answer_,
      versions.math()->on_host(version->weights, versions.fence(), context_.config.memory));
  return order_.keeps_weights_lent() ? version->weights : Payload{};
}

void PullResponder::fill_answer(const Progress& progress, const Decisions& decisions,
                                const HeldLanes& lanes) {
  if (std::exchange(answered_for_, progress.step) != progress.step) {
    answer_.progress = progress;
    answer_.progress.cursors.clear();
  }
  order_.list_requests(progress, lanes, answer_.requests);
  answer_.decisions.save_at = decisions.save_at;
  answer_.decisions.ordered.clear();
  lanes.for_each(decisions.ordered.size(), [&](LaneId lane) {
    const OrderedUpdate& update = decisions.ordered[index_of(lane)];
    if (update.step > 0) answer_.decisions.ordered.push_back(update);
  });
}

void PullResponder::answer(LinkId link, const PullRows& pull, const Payload& ids,
                           ElasticPool& pool) {
  const Step version = order_.version_of_rows(pull.version);
  if (pull.as_saved ? pull.version != state_.step() : version + 1 < state_.step()) {
    return context_.send(link, PulledRows{.serial = pull.serial, .is_gone = true});
  }
  const auto table_of = [&](std::size_t list) -> const RowTable& {
    return state_.tables[list % state_.tables.size()];
  };
  std::size_t lists = 0;
  std::size_t floats = 0;
  for (PackedArrayReader reader(ids); !reader.is_done(); ++lists) {
    if (lists == asked_ids_.size()) asked_ids_.emplace_back();
    // The ids are garbage only if the worker has reused their memory for a later pull.
    if (!reader.take_ids(asked_ids_[lists], state_.ids)) return;
    floats += asked_ids_[lists].size() * table_of(lists).width();
  }
  const std::shared_ptr<Buffer> rows = pool.take(floats);
  std::span<float> rest = rows->values();
  for (std::size_t list = 0; list < lists; ++list) {
    const std::size_t count = asked_ids_[list].size() * table_of(list).width();
    if (pull.as_saved) {
      table_of(list).read_as_saved(asked_ids_[list], rest.first(count));
    } else {
      table_of(list).read(version, asked_ids_[list], rest.first(count), threads_);
    }
    rest = rest.subspan(count);
  }
  context_.send(link, PulledRows{.serial = pull.serial}, {.buffer = rows, .count = floats});
}

}  // namespace holdfast
