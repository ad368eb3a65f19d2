#include "allreduce/dense_copy.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/copy.h"
#include "compute/cuda/gpu_device.h"
#include "compute/cuda/gpus.h"
#include "fault/manifest.h"

namespace holdfast {

struct DenseCopy::Loaded {
  std::unique_ptr<ShardState> state;
  std::shared_ptr<Buffer> sum;
  std::string damage;
};

DenseCopy::DenseCopy(Context& context, const Plan& plan, bool loads_origin,
                     std::function<void()> on_change)
    : context_(context), plan_(plan), on_change_(std::move(on_change)) {
  const LoadOrder order{
      .is_dense_copy = true,
      .origin = loads_origin ? std::optional(plan.placement.origin) : std::nullopt};
  auto loaded = std::make_shared<Loaded>();
  context.runtime.run(
      Background::bulk_io,
      [&context, order, loaded, wanted = std::weak_ptr(self_)] {
        if (wanted.expired()) return;
        const Charter& charter = context.charter;
        try {
          loaded->state = load_shard(charter, context.store, order);
        } catch (const DamagedCheckpoint& damage) {
          loaded->damage = damage.what();
          loaded->state = load_shard(charter, context.store, {.is_dense_copy = true});
        }
        if (charter.gpu) {
          loaded->state->versions.offload(
              make_gpu_device(open_gpu(*charter.gpu), FactorType::fp32));
        }
        const GradientCoding coding(charter.job.cluster.compression);
        loaded->sum =
            std::make_shared<Buffer>(coding.floats_for(charter.blocks.floats), charter.memory);
      },
      [loaded, loads_origin, wanted = std::weak_ptr(self_)](const std::exception_ptr& error) {
        const std::shared_ptr<DenseCopy*> self = wanted.lock();
        if (!self) return;
        if (error) std::rethrow_exception(error);
        (*self)->finish_loading(*loaded, loads_origin && loaded->damage.empty());
      });
}

void DenseCopy::finish_loading(Loaded& loaded, bool has_version) {
  sum_ = std::move(loaded.sum);
  damage_ = std::move(loaded.damage);
  if (!damage_.empty()) context_.log(damage_);
  if (has_version) {
    lead(std::move(loaded.state));
  } else {
    blank_ = std::move(loaded.state);
  }
  on_change_();
}

void DenseCopy::lead(std::unique_ptr<ShardState> state) {
  context_.log(fmt::format("holds the dense parameters from step {}", state->step()));
  primary_.emplace(context_, plan_.placement.group_shard(), std::move(state), alone_, on_change_);
  primary_->adopt(plan_);
}

// The version before the newest is for servers of tables, which may be a step behind the group.
void DenseCopy::send_state(Rounds& rounds, std::size_t to) const {
  const Versions& versions = primary_->versions();
  rounds.add(to, versions.newest().weights).progress = versions.newest().progress;
  rounds.add(to, versions.slots());
  if (const Version* previous = versions.previous();
      previous != nullptr && !plan_.placement.shards.empty()) {
    rounds.add(to, previous->weights).progress = previous->progress;
  }
}

void DenseCopy::take_state(std::span<const Consignment> shares) {
  expect(shares.size() >= 2, "a state has weights and slots");
  std::unique_ptr<ShardState> state = primary_ ? primary_->resign() : std::move(blank_);
  primary_.reset();
  state->versions.reset(
      shares[0].share.progress.value(), [&](std::span<float> weights, std::span<float> slots) {
        expect(shares[0].payload.count == weights.size() && shares[1].payload.count == slots.size(),
               "a state fills its copy");
        copy_floats(shares[0].payload.values(), weights);
        copy_floats(shares[1].payload.values(), slots);
      });
  for (const auto& [share, weights] : shares.subspan(2)) {
    state->versions.set_previous({.progress = share.progress.value(), .weights = weights});
  }
  damage_.clear();
  lead(std::move(state));
}

bool DenseCopy::update(std::span<const SummedSubtree> terms, Step save_at) {
  push_.view = plan_.placement.view;
  push_.revision = plan_.revision;
  push_.version = primary_->published();
  push_.save_at = save_at;
  for (const auto& [slices, sum] : terms) {
    push_.slices.assign(slices.begin(), slices.end());
    primary_->push(LinkId::none, push_, Pieces(sum), {});
  }
  return primary_->published() > push_.version;
}

}  // namespace holdfast
