#include "ps/shard_state.h"

#include "fault/shard_file.h"

namespace holdfast {

std::unique_ptr<ShardState> load_shard(const Charter& charter, const Store& store, FloatRange range,
                                       std::optional<Step> origin) {
  const Job& job = charter.job;
  auto state = std::make_unique<ShardState>(ShardState{
      .versions = {Optimizer(job.optimizer, job.model.l2, charter.layout), range, charter.memory}});
  if (origin == 0) {
    state->versions.initialize(charter.layout, job);
  } else if (origin) {
    Manifest manifest = read_manifest(store, *origin);
    adopt_batching(manifest.progress, job.train);
    state->versions.reset(manifest.progress, [&](std::span<float> weights, std::span<float> slots) {
      read_range(store, manifest, range, weights, slots);
    });
  }
  return state;
}

}  // namespace holdfast
