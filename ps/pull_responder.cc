#include "ps/pull_responder.h"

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
  copy_without_cursors(progress, answer_.progress);
  order_.list_requests(progress, lanes, answer_.requests);
  answer_.decisions.save_at = decisions.save_at;
  answer_.decisions.ordered.clear();
  lanes.for_each(decisions.ordered.size(), [&](LaneId lane) {
    const OrderedUpdate& update = decisions.ordered[index_of(lane)];
    if (update.step > 0) answer_.decisions.ordered.push_back(update);
  });
}

}  // namespace holdfast
