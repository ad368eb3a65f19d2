#include "ps/primary.h"

#include <utility>

#include "core/base/error.h"

namespace holdfast {

Primary::Primary(Context& context, ShardId shard, std::unique_ptr<ShardState> state,
                 const MakeUpdateOrder& make_order, const ThreadPool& threads,
                 std::function<void()> on_written)
    : context_(context),
      threads_(threads),
      shard_(shard),
      state_(std::move(state)),
      coded_floats_(GradientCoding(context.config.job.cluster.compression)
                        .floats_for(state_->versions.range().count)),
      order_(make_order(context, shard, *state_)),
      committer_(context, shard, *state_, threads, std::move(on_written)),
      publisher_(context, *state_),
      responder_(context, *state_, *order_),
      reporter_(context, *state_, *order_, committer_, publisher_) {}

void Primary::adopt(const Plan& plan) {
  const Placement& placement = plan.placement;
  order_->restart_wait();
  if (context_.config.job.data.follow && committer_.is_over()) reporter_.leave_out_wait();
  committer_.set_limit(plan.limit);
  if (std::exchange(view_, placement.view) != placement.view) {
    is_only_shard_ = placement.shards.size() + (placement.group.members.empty() ? 0 : 1) == 1;
    update_.reset();
    order_->drop_pushes();
    reporter_.add_news();
  }
  // An all-reduce group's shard has no follower: every member has a copy.
  if (shard_ != placement.group_shard()) publisher_.adopt(placement.shards[index_of(shard_)]);
  commit_what_is_ready();
}

void Primary::push(LinkId link, const Push& push, Pieces gradient, const Payload& rows) {
  if (push.view != view_) return;
  expect(gradient.empty() || gradient.count() == coded_floats_, "a gradient fills its shard");
  committer_.save_at(push.save_at);
  if (!order_->accepts(push)) return;
  // The rows are garbage only if the worker has reused the memory of a push that cannot count.
  if (!unpack(rows, context_.config.model.layout.tables, state_->ids, pushed_rows_)) return;
  order_->add(link, push, std::move(gradient), pushed_rows_);
  reporter_.on_push(push.revision);
  commit_what_is_ready();
}

void Primary::resume() {
  committer_.saver().give_up_if_stuck();
  commit_what_is_ready();
}

void Primary::commit_what_is_ready() {
  do {
    if (publisher_.publish()) {
      order_->on_published(publisher_.published());
      if (committer_.is_over()) reporter_.add_news();
    }
  } while (commit_next());
}

bool Primary::commit_next() {
  if (publisher_.waits_for_follower() || !committer_.can_commit()) return false;
  if (!update_) take_update();
  if (!update_ || !update_->gradient_norm) return false;
  const bool is_committed = committer_.commit(*update_, publisher_.replicator(), view_);
  update_.reset();
  if (!is_committed) {
    reporter_.add_news();
    return false;
  }
  reporter_.on_committed();
  order_->on_committed();
  return true;
}

void Primary::take_update() {
  std::optional<ReadyUpdate> next = order_->next_update(committer_.is_over(), threads_);
  if (!next) return;
  ReadyUpdate& update = update_.emplace(std::move(*next));
  if (update.gradient_norm) return;
  if (const std::optional<SquareSum> squares = committer_.measure(update); !squares) {
    update.gradient_norm = 0;
  } else if (is_only_shard_) {
    update.gradient_norm = squares->root();
  } else {
    squares_ = *squares;
  }
}

bool Primary::ask_for_norm(LinkId link, const Pull& pull) {
  if (norm_part() == nullptr || pull.view != view_ || pull.version != state_->step() + 1)
    return false;
  context_.send(link, NormPart{.serial = pull.serial, .squares = squares_});
  return true;
}

void Primary::take_norm(const Norm& norm) {
  if (!update_ || norm.view != view_ || norm.step != state_->step() + 1) return;
  update_->gradient_norm = norm.gradient_norm;
  commit_what_is_ready();
}

void Primary::finish_provided(const std::optional<std::string>& failure, Fence done) {
  committer_.finish_provided(failure, done, view_);
  if (failure) reporter_.add_news();
  commit_what_is_ready();
}

std::optional<Payload> Primary::answer(LinkId link, const Pull& pull) {
  if (pull.view != view_ || pull.version > published()) return std::nullopt;
  return responder_.answer(link, pull, published());
}

void Primary::answer(LinkId link, const PullRows& pull, const Payload& ids, RowResponder& rows) {
  if (pull.view == view_)
    rows.answer(link, pull, order_->version_of_rows(pull.version), ids, *state_);
}

void Primary::patch_rows(LinkId link, const Pull& pull, RowResponder& rows) {
  if (pull.view == view_) rows.patch(link, pull, *state_);
}

bool Primary::follow(LinkId link, const Follow& request) {
  Replicator* replicator = publisher_.replicator();
  if (replicator == nullptr || replicator->pairing() != request.pairing) return false;
  replicator->follow(link, request);
  reporter_.add_news();
  commit_what_is_ready();
  return true;
}

void Primary::applied(LinkId link, const Applied& answer) {
  Replicator* replicator = publisher_.replicator();
  if (replicator == nullptr || replicator->link() != link) return;
  const bool was_backed = publisher_.backed_by() != Pairing::none;
  replicator->applied(answer);
  if (!was_backed && publisher_.backed_by() != Pairing::none) reporter_.add_news();
  commit_what_is_ready();
}

void Primary::describe(ShardReport& report) const {
  reporter_.describe(report);
  report.waits_for_norm = norm_part() != nullptr;
}

bool Primary::take_news() {
  const bool saver_has_news = committer_.saver().take_news();
  return reporter_.take_news() || saver_has_news;
}

}  // namespace holdfast
