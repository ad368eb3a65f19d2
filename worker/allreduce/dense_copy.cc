#include "worker/allreduce/dense_copy.h"

#include <fmt/core.h>

#include <utility>

#include "checkpoint/manifest.h"

namespace holdfast {

struct DenseCopy::Loaded {
  std::unique_ptr<ShardState> state;
  std::shared_ptr<Buffer> sum;
  std::string damage;
};

DenseCopy::DenseCopy(Context& context, const Plan& plan, std::shared_ptr<VectorMath> math,
                     std::function<void()> on_change)
    : context_(context),
      plan_(plan),
      math_(std::move(math)),
      on_change_(std::move(on_change)),
      pieces_(pieces_of_state(context.config.blocks, context.config.model.layout)),
      piece_buffers_(
          [this](std::size_t count) { return math_->allocate(count, context_.config.memory); }) {
  load();
}

void DenseCopy::forget(std::optional<Step> origin) {
  if (primary_) unused_state_ = primary_->release_state();
  primary_.reset();
  is_complete_ = false;
  damage_.clear();
  origin_ = origin;
  is_task_outdated_ = is_busy_;
  if (origin_ && !is_busy_) load();
}

void DenseCopy::load() {
  is_busy_ = true;
  auto loaded = std::make_shared<Loaded>(Loaded{.state = std::move(unused_state_), .sum = sum_});
  context_.runtime.run(
      Background::bulk_io,
      [&context = context_, math = math_, origin = origin_, loaded] {
        const ProcessConfig& config = context.config;
        if (!loaded->state) {
          const GradientCoding coding(config.job.cluster.compression);
          loaded->state = make_dense_state(config, math);
          loaded->sum = math->allocate(coding.floats_for(config.blocks.floats), config.memory);
        }
        try {
          if (origin) load_dense_state(config, context.store, *origin, *loaded->state);
        } catch (const DamagedCheckpoint& damage) {
          loaded->damage = damage.what();
        }
      },
      [this, loaded](const std::exception_ptr& error) {
        if (error) std::rethrow_exception(error);
        is_busy_ = false;
        unused_state_ = std::move(loaded->state);
        sum_ = std::move(loaded->sum);
        if (std::exchange(is_task_outdated_, false)) {
          forget(origin_);
        } else if (!loaded->damage.empty()) {
          damage_ = std::move(loaded->damage);
          context_.log(damage_);
        } else if (origin_) {
          make_primary(std::move(unused_state_));
          is_complete_ = true;
        }
        on_change_();
      });
}

void DenseCopy::make_primary(std::unique_ptr<ShardState> state) {
  context_.log(fmt::format("holds the dense parameters from step {}", state->step()));
  primary_.emplace(context_, plan_.placement.group_shard(), std::move(state), make_sync_order,
                   one_thread_, on_change_);
  primary_->adopt(plan_);
}

std::vector<ExchangeBlock> DenseCopy::copy_piece(std::size_t piece) {
  const Versions& versions = primary_.value().versions();
  const auto runs = versions.state_in(pieces_[piece]);
  std::size_t floats = 0;
  for (const std::span<const float> run : runs) floats += run.size();
  const std::shared_ptr<Buffer> buffer = piece_buffers_.take(floats);
  std::vector<ExchangeBlock> blocks;
  std::size_t offset = 0;
  for (const std::span<const float> run : runs) {
    math_->copy(run, buffer->values().subspan(offset, run.size()));
    blocks.push_back({.values = {buffer, offset, run.size()}});
    offset += run.size();
  }
  blocks.front().label.progress = versions.newest().progress;
  if (versions.previous() != nullptr) blocks.back().label.progress = versions.previous()->progress;
  return blocks;
}

void DenseCopy::take_piece(std::size_t piece, std::span<const ExchangeBlock> blocks) {
  const Progress& progress = blocks.front().label.progress.value();
  if (piece == 0) {
    forget(std::nullopt);
    const std::optional<Progress>& previous = blocks.back().label.progress;
    unused_state_->versions.reset_unwritten(progress,
                                            blocks.size() > 1 && previous ? &*previous : nullptr);
    make_primary(std::move(unused_state_));
  }
  expect(primary_.value().published() == progress.step, "a piece is of the copy's version");
  std::vector<std::span<const float>> runs;
  runs.reserve(blocks.size());
  for (const ExchangeBlock& block : blocks) runs.push_back(block.values.values());
  primary_->write_state(pieces_[piece], runs);
  is_complete_ = piece + 1 == pieces();
}

void DenseCopy::update(std::span<const ExchangeBlock> terms, Step save_at) {
  Primary& primary = primary_.value();
  push_.view = plan_.placement.view;
  push_.revision = plan_.revision;
  push_.version = primary.published();
  push_.save_at = save_at;
  for (const auto& [label, sum] : terms) {
    push_.slices = label.slices;
    primary.push(LinkId::none, push_, Pieces(sum), {});
  }
  run_provided_optimizer();
}

void DenseCopy::take_norm(double norm) {
  primary_.value().take_norm(
      {.view = push_.view, .step = push_.version + 1, .gradient_norm = norm});
  run_provided_optimizer();
}

void DenseCopy::run_provided_optimizer() {
  const Versions& versions = primary_.value().versions();
  if (versions.unfinished() == nullptr || std::exchange(is_busy_, true)) return;
  const auto on_updated = [this](const std::optional<std::string>& failure, Fence done) {
    is_busy_ = false;
    const auto pull = std::exchange(waiting_pull_, std::nullopt);
    if (std::exchange(is_task_outdated_, false)) {
      math_->wait(done);
      forget(origin_);
    } else {
      // A failure leaves garbage, which must not be offered to the others.
      if (failure) is_complete_ = false;
      primary_.value().finish_provided(failure, done);
      if (pull && is_complete_) lend(pull->first, pull->second);
    }
    on_change_();
  };
  runner_->update(*versions.unfinished(), versions.fence(), on_updated);
}

void DenseCopy::lend(LinkId link, const Pull& pull) {
  if (is_busy_) {
    waiting_pull_ = {link, pull};
    return;
  }
  Primary& primary = primary_.value();
  if (!primary.answer(link, pull)) return;
  const Versions& versions = primary.versions();
  for (const Version* version : {&versions.newest(), versions.previous()}) {
    if (version == nullptr || version->progress.step != pull.version) continue;
    lent_.insert(version->weights.buffer);
  }
}

}  // namespace holdfast
