#include "ps/committer.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <utility>

#include "core/params/divisor.h"

namespace holdfast {

Committer::Committer(Context& context, ShardId shard, ShardState& state, const ThreadPool& threads,
                     std::function<void()> on_written)
    : job_(context.config.job),
      layout_(context.config.model.layout),
      is_lead_(shard == kLeadShard),
      state_(state),
      threads_(threads),
      coding_(job_.cluster.compression),
      decoder_(context.config),
      clipping_(state.make_clipping(context.config)),
      saver_(context, shard, state, std::move(on_written)) {}

bool Committer::is_over() const {
  const Progress& progress = state_.progress();
  return is_finished(progress.step, progress.epoch, job_.train) ||
         limit_.is_reached(progress.step, progress.epoch);
}

void Committer::order_save(const SaveOrder& order, View view) {
  save_order_ = order;
  if (!order.exactly || order.ticket == saver_.status().ticket) return;
  if (state_.versions.unfinished() != nullptr) return;
  saver_.acknowledge(order.ticket, *order.exactly);
  if (state_.step() == *order.exactly) saver_.save(view, order.since);
}

std::optional<SquareSum> Committer::measure(const ReadyUpdate& update) const {
  if (!clipping_.needs_norm()) return std::nullopt;
  if (!(divisor_of(state_.progress(), update.slices, layout_) > 0)) return std::nullopt;
  std::array<SquareSum, ThreadPool::kMostThreads> by_thread;
  state_.versions.for_each_block(threads_, [&](FloatRange block, std::size_t thread) {
    clipping_.measure(block.offset, update.gradient(block, thread), by_thread[thread]);
  });
  SquareSum squares;
  for (const SquareSum& part : by_thread) squares.add(part);
  Clipping::measure(update.rows, squares);
  return squares;
}

bool Committer::commit(const ReadyUpdate& update, Replicator* replicator, View view) {
  if (!check_damage(update.slices) || !check_loss(update.slices)) return false;
  const double norm = update.gradient_norm.value();
  if (!check_norm(norm)) return false;
  const double weight = divisor_of(state_.progress(), update.slices, layout_);
  clipping_.prepare(norm, weight);
  Progress& next = state_.versions.next_progress(update.slices, job_.train, layout_);
  next.gradient_norm = norm;
  // Before `choose_checkpoint` moves `save_at_` on.
  is_checkpoint_ = next.step == save_at_;
  if (is_lead_) {
    state_.begin_decisions(update.ordered);
    choose_checkpoint();
  }
  update_dense(update, next, weight, replicator);
  state_.update_tables(clipping_.clip(update.rows), weight, threads_);
  if (is_checkpoint_ && state_.versions.unfinished() == nullptr)
    saver_.save(view, save_order_.since);
  return true;
}

void Committer::finish_provided(const std::optional<std::string>& failure, Fence done, View view) {
  if (failure) {
    failure_ = fmt::format("the optimizer in step {}: {}", state_.step() + 1, *failure);
    return;
  }
  state_.versions.finish_provided(done);
  if (is_checkpoint_) saver_.save(view, save_order_.since);
  order_save(save_order_, view);
}

bool Committer::check_damage(std::span<const SliceReport> slices) {
  std::uint64_t damaged = state_.progress().damaged_in_epoch;
  for (const SliceReport& slice : slices) {
    damaged += slice.omitted.damaged;
    if (slice.omitted.damaged == 0 || damaged <= job_.data.max_bad_records) continue;
    failure_ = too_much_damage(job_.data, slice.damage);
    return false;
  }
  return true;
}

bool Committer::check_loss(std::span<const SliceReport> slices) {
  for (const SliceReport& slice : slices) {
    if (!slice.failure.empty()) {
      failure_ = fmt::format("slice {} of step {}: {}", index_of(slice.request.lane),
                             state_.step() + 1, slice.failure);
      return false;
    }
    if (std::isfinite(slice.loss)) continue;

    failure_ = fmt::format(
        "the loss is not finite ({}) in slice {} of step {}; try a lower optimizer.learning_rate, "
        "or optimizer.clip_norm",
        std::isnan(slice.loss) ? "nan" : "inf", index_of(slice.request.lane), state_.step() + 1);
    return false;
  }
  return true;
}

bool Committer::check_norm(double norm) {
  if (std::isfinite(norm)) return true;
  failure_ = fmt::format(
      "the gradient of step {} is not finite although its loss is, so optimizer.clip_norm cannot "
      "scale it; try a lower learning rate, or look for a root, logarithm or quotient at zero",
      state_.step() + 1);
  return false;
}

void Committer::choose_checkpoint() {
  // The version being made is too soon: the other shards may have passed it already.
  const Step soonest = state_.step() + 2;
  if (save_order_.ticket != saver_.status().ticket &&
      std::ranges::any_of(save_order_.every, [&](Step every) { return soonest % every == 0; })) {
    state_.decisions.save_at = save_at_ = soonest;
    saver_.acknowledge(save_order_.ticket, soonest);
  }
}

void Committer::update_dense(const ReadyUpdate& update, const Progress& next, double weight,
                             Replicator* replicator) {
  const std::shared_ptr<Buffer> sum = replicator != nullptr ? replicator->take_buffer() : nullptr;
  const auto update_with = [&](const auto& gradient) {
    state_.versions.update(next, weight, threads_, [&](FloatRange block, std::size_t thread) {
      return clipping_.clip(block.offset, gradient(block, thread), thread);
    });
  };
  if (!sum) return update_with(update.gradient);

  // The whole sum is sent first, so that the follower updates while the primary does.
  const auto coded = [&](FloatRange block) {
    const FloatRange range = decoder_.coded_range(block);
    return sum->values().subspan(range.offset, range.count);
  };
  if (weight > 0) {
    state_.versions.for_each_block(threads_, [&](FloatRange block, std::size_t thread) {
      coding_.encode(update.gradient(block, thread), coded(block));
    });
  }
  replicator->send(update, weight, sum);
  update_with(
      [&](FloatRange block, std::size_t thread) { return decoder_.decode(coded(block), thread); });
}

}  // namespace holdfast
