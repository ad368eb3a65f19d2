#include "allreduce/seat.h"

#include <fmt/core.h>

#include <algorithm>

#include "allreduce/group_trainer.h"
#include "fault/manifest.h"

namespace holdfast {

GroupSeat::Maker AllReduceSeat::maker(Context& context, const std::optional<Address>& relay) {
  if (!context.charter.is_allreduce()) return {};
  return [&context, relay](std::function<void()> on_change) {
    return std::make_unique<AllReduceSeat>(context, relay, std::move(on_change));
  };
}

AllReduceSeat::AllReduceSeat(Context& context, const std::optional<Address>& relay,
                             std::function<void()> on_change)
    : context_(context),
      on_change_(std::move(on_change)),
      rounds_(context, relay),
      reduction_(context.charter, rounds_) {}

void AllReduceSeat::adopt(const Plan& plan) {
  const Placement before = std::exchange(plan_, plan).placement;
  const Placement& placement = plan_.placement;
  if (placement.view != before.view || placement.is_empty()) {
    const std::optional<std::size_t> rank = placement.group.rank_of(context_.charter.self());
    const bool has_state = rank && placement.group.members[*rank].has_state;
    // A worker that was left out may have gone on reading memory that the others had used again.
    if (!has_state || placement.timeline != before.timeline) copy_.reset();
    if (rank && !copy_) copy_.emplace(context_, plan_, has_state, on_change_);
    reduction_.close();
    rounds_.enter(placement);
    stage_ = rank ? Stage::loading : Stage::idle;
    is_whole_ = is_empty_handed_ = false;
  }
  if (copy_ && copy_->primary() != nullptr) copy_->primary()->adopt(plan_);
}

void AllReduceSeat::order_save(const SaveOrder& order) {
  order_ = order;
  if (is_whole_) copy_->primary()->order_save(is_leader() ? order_ : SaveOrder{});
}

std::unique_ptr<Trainer> AllReduceSeat::make_trainer(const Trainer::Parts& parts) {
  return make_group_trainer(parts, *this);
}

void AllReduceSeat::received(LinkId link, Message message, Payload payload) {
  // The master's, for the export. It asks only for a version that it has been told of.
  if (const auto* pull = as<Pull>(message); pull != nullptr && is_whole_) {
    copy_->primary()->answer(link, *pull);
  }
  rounds_.received(link, message, std::move(payload));
}

void AllReduceSeat::advance() {
  while (move_on()) {
  }
}

bool AllReduceSeat::move_on() {
  if (stage_ == Stage::idle) return false;
  if (stage_ == Stage::loading) {
    if (copy_->is_loading()) return false;
    offer();
  } else if (stage_ == Stage::stepping) {
    if (!reduction_.is_open() || !reduction_.advance()) return false;
    update();
  } else if (!rounds_.is_over()) {
    return false;
  } else if (stage_ == Stage::offering) {
    send_state();
  } else if (stage_ == Stage::copying) {
    if (source_) copy_->take_state(rounds_.from(*source_));
    confirm();
  } else {
    begin_steps();
  }
  return true;
}

void AllReduceSeat::offer() {
  const Primary* primary = copy_->primary();
  for (std::size_t member = 0; member < rounds_.members() && primary != nullptr; ++member) {
    rounds_.add(member).progress = primary->versions().newest().progress;
  }
  rounds_.begin();
  stage_ = Stage::offering;
  has_news_ |= !copy_->damage().empty();
}

void AllReduceSeat::send_state() {
  std::vector<std::optional<Step>> offers;
  for (std::size_t member = 0; member < rounds_.members(); ++member) {
    const std::optional<Progress>& progress = rounds_.from(member).front().share.progress;
    offers.push_back(progress ? std::optional(progress->step) : std::nullopt);
  }
  const auto best = std::ranges::max_element(offers);
  if (!*best) {
    // Whoever was to load the origin has found it damaged, and the master will choose another.
    stage_ = Stage::idle;
    is_empty_handed_ = has_news_ = true;
    return;
  }

  const auto source = static_cast<std::size_t>(best - offers.begin());
  source_ = offers[rounds_.rank()] != *best ? std::optional(source) : std::nullopt;
  for (std::size_t member = 0; member < offers.size() && source == rounds_.rank(); ++member) {
    if (offers[member] != *best) copy_->send_state(rounds_, member);
  }
  rounds_.begin();
  stage_ = Stage::copying;
}

void AllReduceSeat::confirm() {
  rounds_.begin();
  stage_ = Stage::confirming;
}

void AllReduceSeat::begin_steps() {
  stage_ = Stage::stepping;
  if (std::exchange(is_whole_, true)) return;
  has_news_ = true;
  context_.log(fmt::format("is rank {} of {} from step {}, over {}", rounds_.rank(),
                           rounds_.members(), copy_->primary()->published(),
                           plan_.placement.group.is_relayed ? "MPI" : "its own links"));
  // The wait for a step is counted from here.
  copy_->primary()->adopt(plan_);
  order_save(order_);
}

const Versions* AllReduceSeat::versions() {
  return stage_ == Stage::stepping ? &copy_->primary()->versions() : nullptr;
}

bool AllReduceSeat::open_step(Step save_at) {
  if (reduction_.is_open()) return false;
  save_at_ = is_leader() ? save_at : 0;
  const std::size_t lanes = versions()->newest().progress.cursors.size();
  std::size_t own_lanes = 0;
  plan_.lanes.for_each(lanes, [&](LaneId) { ++own_lanes; });
  reduction_.open(lanes, own_lanes, copy_->sum());
  return true;
}

void AllReduceSeat::update() {
  const bool is_made = copy_->update(reduction_.terms(), save_at_);
  reduction_.close();
  if (!is_made) {
    stage_ = Stage::idle;
  } else if (!plan_.placement.shards.empty()) {
    // Servers keep two versions, so none may get two ahead of a member that could be the last.
    confirm();
  }
}

void AllReduceSeat::describe(GroupReport& report) const {
  rounds_.describe(report);
  report.is_whole = is_whole_;
}

const ServerReport* AllReduceSeat::report_as_leader() {
  if (!is_leader()) return nullptr;
  report_.revision = plan_.revision;
  report_.view = plan_.placement.view;
  ShardReport& shard = report_.shards.front();
  if (is_whole_) {
    copy_->primary()->describe(shard);
  } else {
    shard = {.damage = copy_->damage()};
    // Only the leader is heard, and it may be a newcomer that has not tried.
    if (is_empty_handed_ && shard.damage.empty()) {
      shard.damage = fmt::format("a worker could not load {}, and its log says why",
                                 context_.store.locate(checkpoint_folder(plan_.placement.origin)));
    }
  }
  shard.shard = plan_.placement.group_shard();
  return &report_;
}

bool AllReduceSeat::take_news() {
  const bool shard_has_news = is_whole_ && is_leader() && copy_->primary()->take_news();
  return std::exchange(has_news_, false) || shard_has_news;
}

}  // namespace holdfast
