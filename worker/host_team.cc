#include "worker/host_team.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace holdfast {
namespace {

constexpr std::uint32_t kMostFailures = 3;

}  // namespace

HostTeam::HostTeam(Context& context, std::function<void()> on_change)
    : context_(context),
      on_change_(std::move(on_change)),
      exchange_(context.runtime, {.timeout = context.config.timeout(), .log = context.log}),
      reduction_(context.runtime, exchange_, context.config.blocks,
                 GradientCoding(context.config.job.cluster.compression),
                 AllReduce::Receivers::first, context.config.wait_limit()) {}

void HostTeam::adopt(const Plan& plan) {
  lanes_ = plan.lanes.dealt;
  Team team = plan.teams.empty() ? Team{} : plan.teams.front();
  if (team == team_) return;
  // Without a team the last id stays, so that the first blocks of the next one are kept.
  Roster roster{.id = std::max(static_cast<ExchangeId>(team.id), exchange_.roster().id)};
  team_ = std::move(team);
  for (const Teammate& member : team_.members) {
    if (member.worker == context_.config.self()) roster.self = roster.members.size();
    roster.members.push_back({member.index, member.worker, member.address});
  }
  reduction_.close();
  exchange_.join(std::move(roster));
  sum_buffer_.reset();
  current_ = next_ = sum_ = std::nullopt;
  begun_.reset();
  stage_ = team_.members.empty() ? Stage::alone : Stage::allocating;
  if (stage_ == Stage::alone) return;

  auto buffer = std::make_shared<std::shared_ptr<Buffer>>();
  context_.runtime.run(
      Background::bulk_io,
      [buffer, &config = context_.config] {
        const GradientCoding coding(config.job.cluster.compression);
        *buffer = std::make_shared<Buffer>(coding.floats_for(config.blocks.floats), config.memory);
      },
      [this, buffer, id = team_.id](const std::exception_ptr& error) {
        if (id != team_.id) return;
        error ? fail(message_of(error)) : void(sum_buffer_ = *buffer);
        on_change_();
      });
}

void HostTeam::advance() {
  while (move_on()) {
  }
}

bool HostTeam::move_on() {
  if (stage_ == Stage::alone) return false;
  const RoundState state = exchange_.poll();
  if (state == RoundState::failed) fail(exchange_.failure().why);
  if (state != RoundState::over) return false;

  if (stage_ == Stage::allocating) {
    if (!sum_buffer_) return false;
    exchange_.begin(Round(exchange_.members()), context_.now() + context_.config.timeout());
    stage_ = Stage::greeting;
  } else if (stage_ == Stage::greeting) {
    std::vector<std::uint32_t> workers;
    workers.reserve(team_.members.size());
    for (const Teammate& member : team_.members) workers.push_back(member.index);
    context_.log(fmt::format("adds gradients in a team of workers {}", fmt::join(workers, ", ")));
    stage_ = Stage::idle;
  } else if (stage_ == Stage::idle) {
    if (!next_) return false;
    line_up();
  } else if (stage_ == Stage::lining_up) {
    compare_versions();
  } else {
    if (!reduction_.advance()) return false;
    finish_sum();
  }
  return true;
}

void HostTeam::line_up() {
  if (next_) current_ = std::exchange(next_, std::nullopt);
  begun_ = current_.value().version;
  const ExchangeBlock named{.label = {.progress = Progress{.step = *begun_}}};
  exchange_.begin(Round(exchange_.members(), {named}),
                  context_.now() + context_.config.wait_limit());
  stage_ = Stage::lining_up;
}

void HostTeam::compare_versions() {
  std::vector<Step> versions;
  versions.reserve(exchange_.members());
  for (std::size_t member = 0; member < exchange_.members(); ++member) {
    versions.push_back(exchange_.from(member).front().label.progress.value().step);
  }
  const auto [oldest, newest] = std::ranges::minmax(versions);
  const Part& own = current_.value();
  if (newest > own.version) {
    current_.reset();
    stage_ = Stage::idle;
    return;
  }
  if (oldest < own.version) return line_up();
  const Teammate& last = team_.members.back();
  const std::uint32_t first = team_.members.front().first_lane;
  reduction_.open({.first = first, .count = last.first_lane + last.lanes - first},
                  team_.members[exchange_.rank()].lanes, sum_buffer_);
  reduction_.offer(own.slices, own.end);
  stage_ = Stage::summing;
}

void HostTeam::finish_sum() {
  if (exchange_.rank() == 0) {
    const std::vector<SliceReport>& slices = reduction_.terms().front().label.slices;
    const bool has_examples = std::ranges::any_of(slices, &SliceReport::examples);
    sum_ = {.version = current_.value().version,
            .slices = slices,
            .end = {.gradient = has_examples ? sum_buffer_ : nullptr}};
  }
  reduction_.close();
  current_.reset();
  failures_ = 0;
  stage_ = Stage::idle;
}

TeamId HostTeam::ready() const { return stage_ >= Stage::idle ? team_.id : TeamId::none; }

bool HostTeam::expects(std::span<const SliceRequest> requests) const {
  if (ready() == TeamId::none || requests.front().lanes != lanes_) return false;
  const Teammate& self = team_.members[exchange_.rank()];
  return requests.size() == self.lanes && requests.front().lane == lane_at(self.first_lane);
}

void HostTeam::offer(Part own) {
  if (!begun_ || own.version > *begun_) {
    next_ = std::move(own);
  } else if (current_ && current_->version == own.version && current_->end.offset > 0) {
    current_ = std::move(own);
    if (stage_ == Stage::summing) reduction_.offer(current_->slices, current_->end);
  }
  advance();
}

std::optional<HostTeam::Part> HostTeam::take_sum() {
  if (sum_) return std::exchange(sum_, std::nullopt);
  const std::optional<std::size_t> offset = reduction_.summed_from();
  if (!offset || exchange_.rank() != 0) return std::nullopt;
  return Part{.version = current_.value().version,
              .end = {.gradient = sum_buffer_, .offset = *offset}};
}

void HostTeam::fail(std::string_view why) {
  context_.log(fmt::format("its team has failed: {}", why));
  reduction_.close();
  current_ = next_ = std::nullopt;
  stage_ = Stage::alone;
  report_.failed = team_.id;
  ++failures_;
}

std::optional<TeamReport> HostTeam::report() const {
  return failures_ < kMostFailures ? std::optional(report_) : std::nullopt;
}

}  // namespace holdfast
