#include "worker/allreduce/allreduce_strategy.h"

#include <fmt/core.h>

#include <algorithm>

#include "checkpoint/manifest.h"
#include "collectives/gpu_exchange.h"
#include "worker/allreduce/group_trainer.h"

namespace holdfast {
namespace {

/// A group that formed before the relays had answered would at once form again.
constexpr Duration kTimeForRelay = std::chrono::seconds(1);

std::unique_ptr<Exchange> make_exchange(Context& context, const std::optional<Address>& relay,
                                        const std::optional<ExchangeGpu>& gpu,
                                        std::function<void()> on_change) {
  HostExchange::Options host{
      .relay = relay, .timeout = context.config.timeout(), .log = context.log};
  if (!gpu) return std::make_unique<HostExchange>(context.runtime, std::move(host));
  return std::make_unique<GpuExchange>(context.runtime,
                                       GpuExchange::Options{.host = std::move(host),
                                                            .memory = context.config.memory,
                                                            .math = gpu->math,
                                                            .ordinal = gpu->ordinal,
                                                            .uuid = gpu->uuid,
                                                            .on_change = std::move(on_change)});
}

Roster roster_of(const Placement& placement, const ProcessConfig& config) {
  const WorkerGroup& group = placement.group;
  Roster roster{.id = static_cast<ExchangeId>(placement.view)};
  const std::optional<std::size_t> rank = group.rank_of(config.self());
  if (!rank) return roster;
  for (const GroupMember& member : group.members) {
    const auto& [index, incarnation, address] = member.holder;
    roster.members.push_back({index, incarnation, address});
  }
  roster.self = *rank;
  roster.uses_nccl = group.uses_nccl;
  if (group.is_relayed) {
    const bool is_asked_for = config.job.cluster.transport == Transport::mpi;
    roster.mpi = is_asked_for ? Roster::Mpi::everybody : Roster::Mpi::other_hosts;
  }
  return roster;
}

}  // namespace

WorkerStrategy::Make AllReduceStrategy::maker(const std::optional<Address>& relay,
                                              const std::optional<ExchangeGpu>& gpu) {
  return [relay, gpu](Context& context, std::function<void()> on_change) {
    return std::make_unique<AllReduceStrategy>(context, relay, gpu, std::move(on_change));
  };
}

AllReduceStrategy::AllReduceStrategy(Context& context, const std::optional<Address>& relay,
                                     const std::optional<ExchangeGpu>& gpu,
                                     std::function<void()> on_change)
    : context_(context),
      started_(context.now()),
      has_relay_(relay.has_value()),
      exchange_(make_exchange(context, relay, gpu, on_change)),
      reduction_(
          context.runtime, *exchange_, context.config.blocks,
          GradientCoding(context.config.job.cluster.compression, gpu ? gpu->math : host_math()),
          AllReduce::Receivers::all, context.config.wait_limit()),
      copy_(context, plan_, gpu ? gpu->math : host_math(), std::move(on_change)) {}

bool AllReduceStrategy::is_ready() const {
  GroupReport report;
  exchange_->describe(report);
  return copy_.has_buffers() &&
         (report.has_relay || !has_relay_ || context_.now() - started_ > kTimeForRelay);
}

void AllReduceStrategy::adopt(const Plan& plan) {
  const View before = std::exchange(plan_, plan).placement.view;
  const Placement& placement = plan_.placement;
  if (placement.view != before || placement.is_empty()) {
    const std::optional<std::size_t> rank = placement.group.rank_of(context_.config.self());
    const bool has_state = rank && placement.group.members[*rank].has_state;
    // A worker that was left out may have gone on reading memory that the others had used again.
    if (!has_state || placement.timeline != timeline_) {
      copy_.forget(has_state ? std::optional(placement.origin) : std::nullopt);
      last_gradient_.clear();
      own_subtrees_ = {};
    }
    timeline_ = rank ? placement.timeline : Timeline::none;
    reduction_.close();
    exchange_->join(roster_of(placement, context_.config));
    stage_ = rank ? Stage::loading : Stage::idle;
    pieces_copied_ = pieces_fed_ = 0;
    is_whole_ = has_no_offer_ = false;
  }
  if (copy_.primary() != nullptr) copy_.primary()->adopt(plan_);
}

// Servers hold only the tables.
std::optional<Blocks> AllReduceStrategy::served_blocks(const Placement& placement) const {
  return placement.group.rank_of(context_.config.self()) ? std::optional(Blocks{}) : std::nullopt;
}

void AllReduceStrategy::order_save(const SaveOrder& order) {
  order_ = order;
  if (!is_whole_ || copy_.primary() == nullptr) return;
  copy_.primary()->order_save(is_leader() ? order_ : SaveOrder{});
}

std::unique_ptr<Trainer> AllReduceStrategy::make_trainer(const Trainer::Parts& parts) {
  copy_.use_runner(parts.runner);
  return make_group_trainer(parts, *this);
}

void AllReduceStrategy::received(LinkId link, Message message, const Payload& payload) {
  // Only the master pulls, for the export. It asks only for a version that it has been told of.
  if (const auto* pull = as<Pull>(message); pull != nullptr && is_whole_ && copy_.is_complete()) {
    copy_.lend(link, *pull);
  }
  exchange_->received(link, message, payload);
}

void AllReduceStrategy::advance() {
  while (move_on()) {
  }
}

bool AllReduceStrategy::move_on() {
  if (stage_ == Stage::idle) return false;
  const RoundState state = exchange_->poll();
  if (state == RoundState::failed) {
    context_.log("its exchange with the group has failed: " + exchange_->failure().why);
    stage_ = Stage::idle;
    has_news_ = true;
  }
  if (state != RoundState::over) return false;

  switch (stage_) {
    case Stage::idle:
    case Stage::awaiting_norm:
      return false;
    case Stage::loading:
      if (copy_.is_busy()) return false;
      offer();
      break;
    case Stage::comparing_versions:
      compare_offers();
      break;
    case Stage::replaying:
      needs(Need::last_gradient) ? replay() : copy_or_confirm();
      break;
    case Stage::copying:
      if (needs(Need::state_at_once)) copy_.take_piece(pieces_copied_, exchange_->from(source_));
      ++pieces_copied_;
      copy_or_confirm();
      break;
    case Stage::confirming:
      begin_step();
      break;
    case Stage::streaming_state:
      if (needs(Need::state_step_by_step)) {
        copy_.take_piece(pieces_fed_, exchange_->from(source_));
        has_news_ |= copy_.is_complete();
      }
      ++pieces_fed_;
      stage_ = Stage::stepping;
      break;
    case Stage::stepping:
      if (!reduction_.is_open() || !reduction_.advance()) return false;
      update(reduction_.terms(), save_at_);
      stage_ = copy_.norm_part() != nullptr ? Stage::awaiting_norm : Stage::updating;
      break;
    case Stage::updating:
    case Stage::updating_in_replay:
      if (copy_.is_busy()) return false;
      finish_update();
      break;
  }
  return true;
}

void AllReduceStrategy::begin(Stage stage, Round round) {
  exchange_->begin(std::move(round), context_.now() + context_.config.wait_limit());
  stage_ = stage;
}

bool AllReduceStrategy::is_needed(Need need) const { return std::ranges::count(needs_, need) > 0; }

void AllReduceStrategy::serve(Stage stage, Need need,
                              const std::function<std::vector<ExchangeBlock>()>& make) {
  Round round(exchange_->members());
  const std::vector<ExchangeBlock> blocks =
      source_ == exchange_->rank() ? make() : std::vector<ExchangeBlock>();
  for (std::size_t member = 0; member < round.size(); ++member) {
    if (needs_[member] == need) round[member] = blocks;
  }
  begin(stage, std::move(round));
}

void AllReduceStrategy::offer() {
  ExchangeBlock offer;
  if (copy_.is_complete()) offer.label.progress = copy_.primary()->versions().newest().progress;
  begin(Stage::comparing_versions, Round(exchange_->members(), {offer}));
  has_news_ |= !copy_.damage().empty();
}

void AllReduceStrategy::compare_offers() {
  std::vector<std::optional<Step>> offers;
  for (std::size_t member = 0; member < exchange_->members(); ++member) {
    const std::optional<Progress>& progress = exchange_->from(member).front().label.progress;
    offers.push_back(progress ? std::optional(progress->step) : std::nullopt);
  }
  const auto best = std::ranges::max_element(offers);
  if (!*best) {
    // Whoever was to load the origin has found it damaged, and the master will choose another.
    stage_ = Stage::idle;
    has_no_offer_ = has_news_ = true;
    return;
  }
  source_ = static_cast<std::size_t>(best - offers.begin());
  source_norm_ = exchange_->from(source_).front().label.progress.value().gradient_norm;
  needs_.clear();
  for (const GroupMember& member : plan_.placement.group.members) {
    const std::optional<Step> step = offers[needs_.size()];
    if (step) {
      expect(*step + 1 >= **best, "members are one step apart at most");
      needs_.push_back(step == *best ? Need::nothing : Need::last_gradient);
    } else {
      needs_.push_back(member.is_catching_up ? Need::state_step_by_step : Need::state_at_once);
    }
  }
  if (!is_needed(Need::last_gradient)) return copy_or_confirm();
  serve(Stage::replaying, Need::last_gradient, [this] {
    expect(!last_gradient_.empty(), "a member that is ahead has its last gradient");
    return last_gradient_;
  });
}

void AllReduceStrategy::copy_or_confirm() {
  if (!is_needed(Need::state_at_once) || pieces_copied_ == copy_.pieces()) {
    return begin(Stage::confirming, Round(exchange_->members()));
  }
  serve(Stage::copying, Need::state_at_once, [this] { return copy_.copy_piece(pieces_copied_); });
}

void AllReduceStrategy::begin_step() {
  stage_ = Stage::stepping;
  if (!std::exchange(is_whole_, true)) {
    has_news_ = true;
    context_.log(fmt::format("is rank {} of {}{}, over {}", exchange_->rank(), exchange_->members(),
                             needs(Need::state_step_by_step) ? " and catches up" : "",
                             plan_.placement.group.is_relayed ? "MPI" : "its own links"));
    // The wait for a step is counted from here.
    if (copy_.primary() != nullptr) copy_.primary()->adopt(plan_);
    order_save(order_);
  }
  if (!is_needed(Need::state_step_by_step) || pieces_fed_ == copy_.pieces()) return;
  serve(Stage::streaming_state, Need::state_step_by_step,
        [this] { return copy_.copy_piece(pieces_fed_); });
}

const Versions* AllReduceStrategy::versions() {
  const bool is_stepping = stage_ == Stage::stepping || stage_ == Stage::streaming_state ||
                           stage_ == Stage::awaiting_norm;
  return is_stepping && copy_.primary() != nullptr ? &copy_.primary()->versions() : nullptr;
}

bool AllReduceStrategy::open_step(Step save_at) {
  if (reduction_.is_open()) return false;
  save_at_ = is_leader() ? save_at : 0;
  const std::size_t lanes = versions()->newest().progress.cursors.size();
  std::size_t own_lanes = 0;
  plan_.lanes.for_each(lanes, [&](LaneId) { ++own_lanes; });
  reduction_.open({.count = static_cast<std::uint32_t>(lanes)}, own_lanes, copy_.sum());
  return true;
}

void AllReduceStrategy::update(std::span<const ExchangeBlock> terms, Step save_at) {
  last_gradient_.clear();
  if (has_peers()) last_gradient_.assign(terms.begin(), terms.end());
  copy_.update(terms, save_at);
}

void AllReduceStrategy::take_norm(double norm) {
  copy_.take_norm(norm);
  stage_ = Stage::updating;
}

void AllReduceStrategy::replay() {
  update(exchange_->from(source_), 0);
  copy_.take_norm(source_norm_);
  stage_ = Stage::updating_in_replay;
}

void AllReduceStrategy::finish_update() {
  reduction_.close();
  if (!copy_.has_updated()) {
    stage_ = Stage::idle;
    return;
  }
  if (stage_ == Stage::updating_in_replay) return copy_or_confirm();
  if (plan_.placement.shards.empty()) return begin_step();
  // Servers keep two versions, so none may get two ahead of a member that could be the last.
  begin(Stage::confirming, Round(exchange_->members()));
}

void AllReduceStrategy::describe(WorkerReport& worker) {
  GroupReport& report = worker.group;
  exchange_->describe(report);
  report.is_whole = is_whole_;
  report.has_caught_up = is_whole_ && needs(Need::state_step_by_step) && copy_.is_complete();
}

ServerReport* AllReduceStrategy::report_as_leader() {
  if (!is_leader()) return nullptr;
  report_.revision = plan_.revision;
  report_.view = plan_.placement.view;
  ShardReport& shard = report_.shards.front();
  if (is_whole_) {
    copy_.primary()->describe(shard);
  } else {
    shard = {.damage = copy_.damage()};
    if (copy_.primary() != nullptr) shard.failure = copy_.primary()->failure();
    // Only the leader is heard, and it may be a newcomer that has not tried.
    if (has_no_offer_ && shard.damage.empty()) {
      shard.damage = fmt::format("a worker could not load {}, and its log says why",
                                 context_.store.locate(checkpoint_folder(plan_.placement.origin)));
    }
  }
  shard.shard = plan_.placement.group_shard();
  return &report_;
}

bool AllReduceStrategy::take_news() {
  const bool shard_has_news = is_whole_ && is_leader() && copy_.primary()->take_news();
  return std::exchange(has_news_, false) || shard_has_news;
}

}  // namespace holdfast
