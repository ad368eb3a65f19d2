#include "ps/primary.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/params/divisor.h"
#include "data/dataset.h"

namespace holdfast {

Primary::Primary(Context& context, ShardId shard, std::unique_ptr<ShardState> state,
                 const ThreadPool& threads, std::function<void()> on_written)
    : context_(context),
      train_(context.config.job.train),
      threads_(threads),
      shard_(shard),
      state_(std::move(state)),
      published_(state_->step()),
      coding_(context.config.job.cluster.compression, state_->versions.math()),
      tree_(coding_),
      saver_(context, shard, *state_, std::move(on_written)),
      last_commit_(context.now()) {}

void Primary::adopt(const Plan& plan) {
  waiting_since_ = context_.now();
  limit_ = plan.limit;
  if (plan.placement.view != view_) {
    view_ = plan.placement.view;
    tree_.reset(progress().cursors.size());
    queued_.clear();
    owed_reply_.reset();
    has_news_ = true;
  }
  if (shard_ == plan.placement.group_shard()) return commit_what_is_ready();
  const ShardPlacement& place = plan.placement.shards[index_of(shard_)];
  if (!place.follower) {
    replicator_.reset();
  } else if (!replicator_ || replicator_->pairing() != place.pairing) {
    replicator_.emplace(context_, place.pairing, *state_);
  }
  commit_what_is_ready();
}

void Primary::order_save(const SaveOrder& order) {
  order_ = order;
  if (!order.exactly || order.ticket == saver_.status().ticket) return;
  saver_.acknowledge(order.ticket, *order.exactly);
  if (state_->step() == *order.exactly) saver_.save(view_, order_.since);
}

void Primary::push(LinkId link, const Push& push, Pieces gradient, const Payload& rows) {
  if (push.view != view_) return;
  expect(gradient.empty() || gradient.count() == coding_.floats_for(state_->versions.range().count),
         "a gradient fills its shard");
  save_at_ = std::max(save_at_, push.save_at);
  if (train_.mode == Mode::sync && push.version != state_->step()) return;
  // A worker reuses the memory only of a push that cannot count any more.
  if (!unpack(rows, context_.config.layout.tables, state_->ids, pushed_rows_)) return;
  if (train_.mode == Mode::async) {
    queue(link, push, std::move(gradient));
  } else {
    tree_.insert(push.slices, std::move(gradient), pushed_rows_);
  }
  pushed_under_ = std::max(pushed_under_, push.revision);
  commit_what_is_ready();
}

void Primary::resume() {
  saver_.watch();
  commit_what_is_ready();
}

// A worker has one update before the lead at a time, and a lane one update under way at the others,
// which bounds the queue.
void Primary::queue(LinkId link, const Push& push, Pieces gradient) {
  expect(push.slices.size() == 1, "an async push is one slice");
  const SliceReport& slice = push.slices.front();
  if (is_lead()) {
    const std::size_t lane = index_of(slice.request.lane);
    lane_heard_.resize(std::max(lane_heard_.size(), lane + 1));
    lane_heard_[lane] = context_.now();
  } else if (push.ordered_as <= state_->step() ||
             std::ranges::find(queued_, push.ordered_as, &Queued::ordered_as) != queued_.end()) {
    return;
  }
  queued_.push_back({.pusher = {.link = link, .serial = push.serial},
                     .slice = slice,
                     .version = push.version,
                     .ordered_as = push.ordered_as,
                     .gradient = std::move(gradient),
                     .rows = std::move(pushed_rows_)});
}

void Primary::commit_what_is_ready() {
  for (bool went_on = true; went_on;) {
    publish();
    if (!failure_.empty() || (replicator_ && replicator_->is_full()) || saver_.is_behind()) return;
    if (train_.mode == Mode::sync) {
      went_on = commit_whole_tree();
    } else {
      went_on = is_lead() ? commit_first_queued() : commit_next_in_order();
    }
  }
}

bool Primary::commit_whole_tree() {
  if (tree_.first_missing() || !may_commit(tree_.slices())) return false;
  commit(
      tree_.slices(),
      [&](FloatRange block, std::size_t thread) {
        return tree_.sum(block.offset, block.count, thread);
      },
      tree_.sum_rows());
  tree_.reset(progress().cursors.size());
  return true;
}

bool Primary::commit_first_queued() {
  if (queued_.empty()) return false;
  const Queued update = std::move(queued_.front());
  queued_.erase(queued_.begin());

  // A lane's cursor is its sequence number: a second copy of an update starts from an old one.
  const SliceRequest& request = update.slice.request;
  const bool is_next = index_of(request.lane) < progress().cursors.size() &&
                       request == next_request(progress(), request.lane, Mode::async);
  const bool is_fresh =
      !train_.max_staleness || state_->step() - update.version <= *train_.max_staleness;
  if (!is_next || !is_fresh || is_over()) {
    context_.send(update.pusher.link, PushReply{.serial = update.pusher.serial});
  } else if (may_commit({&update.slice, 1})) {
    commit_alone(update);
    owed_reply_ = update.pusher;
  }
  return true;
}

bool Primary::commit_next_in_order() {
  const auto next = std::ranges::find(queued_, state_->step() + 1, &Queued::ordered_as);
  if (next == queued_.end() || !may_commit({&next->slice, 1})) return false;
  commit_alone(*next);
  queued_.erase(next);
  return true;
}

void Primary::commit_alone(const Queued& update) {
  commit(
      {&update.slice, 1},
      [&](FloatRange block, std::size_t thread) {
        return decode(
            update.gradient.run(coding_.floats_for(block.offset), coding_.floats_for(block.count)),
            thread);
      },
      update.rows);
}

std::span<const float> Primary::decode(std::span<const float> coded, std::size_t thread) {
  blocks_[thread].resize(context_.config.blocks.block_floats);
  return coding_.decode(coded, blocks_[thread]);
}

template <class Gradient>
void Primary::commit(std::span<const SliceReport> slices, const Gradient& gradient,
                     const TableSums& rows) {
  const double weight = divisor_of(progress(), slices);
  next_ = progress();
  advance(next_, slices, train_);
  const bool is_checkpoint = next_.step == save_at_;
  if (next_.epoch != progress().epoch) waiting_since_ = context_.now();
  decide(slices);

  if (const std::shared_ptr<Buffer> sum = replicator_ ? replicator_->take_buffer() : nullptr) {
    const auto coded = [&](FloatRange block) {
      return sum->values().subspan(coding_.floats_for(block.offset),
                                   coding_.floats_for(block.count));
    };
    if (weight > 0) {
      state_->versions.for_each_block(threads_, [&](FloatRange block, std::size_t thread) {
        coding_.encode(gradient(block, thread), coded(block));
      });
    }
    replicator_->send(slices, weight, sum, rows);
    state_->versions.update(next_, weight, threads_, [&](FloatRange block, std::size_t thread) {
      return decode(coded(block), thread);
    });
  } else {
    state_->versions.update(next_, weight, threads_, gradient);
  }
  state_->update_tables(rows, weight, threads_);
  if (is_checkpoint) saver_.save(view_, order_.since);

  const Instant now = context_.now();
  if (pushed_under_ > trained_under_) {
    trained_under_ = pushed_under_;
    paused_for_ = now - last_commit_;
    has_news_ = true;
  }
  const Duration took = now - std::exchange(last_commit_, now);
  step_time_ = last_step_time_ > Duration{} ? std::min(took, last_step_time_) : took;
  last_step_time_ = took;
}

bool Primary::may_commit(std::span<const SliceReport> slices) {
  return damage_is_bearable(slices) && loss_is_finite(slices);
}

bool Primary::damage_is_bearable(std::span<const SliceReport> slices) {
  const DataSpec& data = context_.config.job.data;
  std::uint64_t damaged = progress().damaged_in_epoch;
  for (const SliceReport& slice : slices) {
    damaged += slice.omitted.damaged;
    if (slice.omitted.damaged == 0 || damaged <= data.max_bad_records) continue;
    failure_ = too_much_damage(data, slice.damage);
    has_news_ = true;
    return false;
  }
  return true;
}

bool Primary::loss_is_finite(std::span<const SliceReport> slices) {
  for (const SliceReport& slice : slices) {
    if (std::isfinite(slice.loss)) continue;
    failure_ = fmt::format(
        "the loss is not finite ({}) in slice {} of step {}; try a lower optimizer.learning_rate, "
        "or optimizer.clip_norm",
        std::isnan(slice.loss) ? "nan" : "inf", index_of(slice.request.lane), state_->step() + 1);
    has_news_ = true;
    return false;
  }
  return true;
}

void Primary::decide(std::span<const SliceReport> slices) {
  if (!is_lead()) return;
  state_->begin_decisions(slices, train_.mode);
  // The version being made is too soon: the other shards may have passed it already.
  const Step soonest = next_.step + 1;
  if (order_.ticket != saver_.status().ticket &&
      std::ranges::any_of(order_.every, [&](Step every) { return soonest % every == 0; })) {
    state_->decisions.save_at = save_at_ = soonest;
    saver_.acknowledge(order_.ticket, soonest);
  }
}

void Primary::publish() {
  const Step safe = replicator_ ? replicator_->limit().value_or(state_->step()) : state_->step();
  if (safe <= published_) return;
  published_ = safe;
  if (train_.mode == Mode::sync) waiting_since_ = context_.now();
  has_news_ |= is_over();
  if (const std::optional<Pusher> pusher = std::exchange(owed_reply_, std::nullopt)) {
    context_.send(pusher->link, PushReply{.serial = pusher->serial,
                                          .ordered_as = published_,
                                          .save_at = state_->decisions.save_at});
  }
}

std::optional<Payload> Primary::answer(LinkId link, const Pull& pull) {
  if (pull.view != view_ || pull.version > published_) return std::nullopt;
  const Step wanted = train_.mode == Mode::async ? published_ : pull.version;
  const bool is_newest = wanted == state_->step();
  const Version* previous = state_->versions.previous();
  const Version* version = is_newest ? &state_->versions.newest() : previous;
  if (version == nullptr || version->progress.step != wanted) {
    const Step oldest = previous != nullptr ? previous->progress.step : published_;
    context_.send(link, Superseded{.serial = pull.serial, .oldest = oldest});
    return Payload{};
  }
  answer_.serial = pull.serial;
  answer_.newest = published_;
  fill_answer(version->progress, is_newest ? state_->decisions : state_->previous_decisions,
              pull.lanes);
  const Versions& versions = state_->versions;
  context_.send(
      link, answer_,
      versions.math()->on_host(version->weights, versions.fence(), context_.config.memory));
  // In sync mode a version is overwritten only when no push made from it can count any more.
  return train_.mode == Mode::async ? version->weights : Payload{};
}

void Primary::fill_answer(const Progress& progress, const Decisions& decisions,
                          const HeldLanes& lanes) {
  if (std::exchange(answered_for_, progress.step) != progress.step) {
    answer_.progress = progress;
    answer_.progress.cursors.clear();
  }
  lanes.list_requests(progress, train_.mode, answer_.requests);
  answer_.decisions.save_at = decisions.save_at;
  answer_.decisions.ordered.clear();
  lanes.for_each(decisions.ordered.size(), [&](LaneId lane) {
    const OrderedUpdate& update = decisions.ordered[index_of(lane)];
    if (update.step > 0) answer_.decisions.ordered.push_back(update);
  });
}

void Primary::answer(LinkId link, const PullRows& pull, const Payload& ids, ElasticPool& pool) {
  if (pull.view != view_) return;
  const Step version = train_.mode == Mode::async ? state_->step() : pull.version;
  if (version + 1 < state_->step()) {
    return context_.send(link, PulledRows{.serial = pull.serial, .is_gone = true});
  }
  const auto table_of = [&](std::size_t list) -> const RowTable& {
    return state_->tables[list % state_->tables.size()];
  };
  std::size_t lists = 0;
  std::size_t floats = 0;
  for (PackedArrayReader reader(ids); !reader.is_done(); ++lists) {
    if (lists == asked_ids_.size()) asked_ids_.emplace_back();
    if (!reader.take_ids(asked_ids_[lists], state_->ids)) return;  // It has asked again since.
    floats += asked_ids_[lists].size() * table_of(lists).width();
  }
  const std::shared_ptr<Buffer> rows = pool.take(floats);
  std::span<float> rest = rows->values();
  for (std::size_t list = 0; list < lists; ++list) {
    const std::size_t count = asked_ids_[list].size() * table_of(list).width();
    table_of(list).read(version, asked_ids_[list], rest.first(count), threads_);
    rest = rest.subspan(count);
  }
  context_.send(link, PulledRows{.serial = pull.serial}, {.buffer = rows, .count = floats});
}

bool Primary::follow(LinkId link, const Follow& request) {
  if (!replicator_ || replicator_->pairing() != request.pairing) return false;
  replicator_->follow(link, request);
  has_news_ = true;
  commit_what_is_ready();
  return true;
}

void Primary::applied(LinkId link, const Applied& answer) {
  if (!replicator_ || replicator_->link() != link) return;
  const bool was_behind = !replicator_->limit() || *replicator_->limit() < published_;
  replicator_->applied(answer);
  has_news_ |= was_behind && answer.is_whole && answer.version >= published_;
  commit_what_is_ready();
}

bool Primary::is_over() const {
  return is_finished(progress().step, progress().epoch, train_) ||
         limit_.is_reached(progress().step, progress().epoch);
}

void Primary::describe(ShardReport& report) const {
  const bool is_published = published_ == state_->step();
  const Version* previous = state_->versions.previous();
  report.progress = is_published ? progress() : previous->progress;
  report.failure = failure_.empty() ? saver_.failure() : failure_;
  report.trained_under = trained_under_;
  report.paused_for = paused_for_;
  report.step_time = step_time_;
  const bool is_backed = replicator_ && replicator_->limit() && *replicator_->limit() >= published_;
  report.backed_by = is_backed ? replicator_->pairing() : Pairing::none;
  report.follower_late_for = replicator_ ? replicator_->late_for() : Duration{};
  report.waits_for_disk = saver_.is_behind();
  report.table_bytes = table_bytes();
  report.rows = 0;
  for (const RowTable& table : state_->tables) report.rows += table.rows();
  report.save = saver_.status();
  report.late_lane.reset();
  if (is_published && !is_over()) find_late_lane(report);
}

void Primary::find_late_lane(ShardReport& report) const {
  if (train_.mode == Mode::sync) {
    report.late_lane = tree_.first_missing();
    report.late_for = context_.now() - waiting_since_;
    return;
  }
  report.late_for = {};
  for (std::size_t lane = 0; is_lead() && lane < progress().cursors.size(); ++lane) {
    const Instant heard = lane < lane_heard_.size() ? lane_heard_[lane] : Instant{};
    const Duration late_for = context_.now() - std::max(heard, waiting_since_);
    if (!progress().cursors[lane].dry && late_for > report.late_for) {
      report.late_lane = lane_at(lane);
      report.late_for = late_for;
    }
  }
}

bool Primary::take_news() {
  const bool saver_has_news = saver_.take_news();
  return std::exchange(has_news_, false) || saver_has_news;
}

}  // namespace holdfast
