#include "worker/host_team.h"

#include <fmt/format.h>

#include <algorithm>

#include "collectives/nccl_group.h"
#include "worker/team_sum.h"

namespace holdfast {
namespace {

constexpr std::uint32_t kMostFailures = 3;
/// NCCL takes seconds to map a host's GPUs. Training does not wait for it.
constexpr Duration kTimeToJoin = std::chrono::minutes(2);

}  // namespace

HostTeam::HostTeam(Context& context, std::function<void()> on_change)
    : context_(context),
      on_change_(std::move(on_change)),
      sums_(context.charter.layout.size, context.charter.memory),
      report_{.gpu = context.charter.gpu.value()} {}

// NCCL cannot add rows, nor round as the compression does.
bool HostTeam::suits(const Charter& charter) {
  const Job& job = charter.job;
  return charter.gpu && job.cluster.nccl && job.train.mode == Mode::sync &&
         !charter.is_allreduce() && charter.layout.tables.empty() &&
         job.cluster.compression == GradientCompression::none;
}

void HostTeam::adopt(const Plan& plan) {
  const auto mine = std::ranges::find_if(plan.teams, [&](const Team& team) {
    return std::ranges::count(team.members, context_.charter.self(), &Teammate::worker) > 0;
  });
  Team team = mine != plan.teams.end() ? *mine : Team{};
  if (team.id != team_.id) {
    if (group_) group_->abort("the team has changed");
    stage_ = team.id == TeamId::none ? Stage::alone : Stage::awaiting_ticket;
    report_ = {.gpu = report_.gpu, .team = team.id};
  }
  team_ = std::move(team);
  lanes_ = plan.lanes.dealt;
  advance();
}

GroupRank HostTeam::rank() const {
  return rank_at(std::ranges::find(team_.members, context_.charter.self(), &Teammate::worker) -
                 team_.members.begin());
}

void HostTeam::advance() {
  if (stage_ != Stage::ready) next_.reset();
  if (is_busy_) return;
  if (auto own = std::exchange(next_, std::nullopt)) return add(std::move(*own));
  if (group_ && stage_ != Stage::joining && stage_ != Stage::ready) {
    // Destroying it may take seconds.
    auto last = std::make_shared<std::shared_ptr<Communicator>>(std::move(group_));
    return run([last] { last->reset(); }, [] {});
  }
  if (stage_ == Stage::joining) return join();
  if (stage_ != Stage::awaiting_ticket) return;
  if (team_.ticket.size() == sizeof(NcclTicket)) return make_group();
  if (rank() == GroupRank{} && report_.ticket.empty()) make_ticket();
}

void HostTeam::make_ticket() {
  auto ticket = std::make_shared<NcclTicket>();
  run([ticket] { *ticket = make_nccl_ticket(); },
      [this, ticket] { report_.ticket.assign(ticket->bytes.begin(), ticket->bytes.end()); });
}

void HostTeam::make_group() {
  Roster roster{.id = static_cast<GroupId>(team_.id), .self = rank()};
  for (const Teammate& member : team_.members) {
    roster.names.push_back(to_string(ReplicaName{.role = Role::worker, .index = member.index}));
  }
  NcclTicket ticket;
  std::ranges::copy(team_.ticket, ticket.bytes.begin());
  run([this, roster, ticket, gpu = report_.gpu] { made_ = make_nccl_group(roster, ticket, gpu); },
      [this] { stage_ = Stage::joining; });
}

void HostTeam::join() {
  run(
      [&group = *group_, until = context_.now() + kTimeToJoin] {
        // NCCL connects on first use, and separately for each kind of call.
        float one = 1;
        group.all_reduce({&one, 1}, until);
        group.exchange(std::vector(group.roster().size(), std::span<const float>(&one, 1)), until);
      },
      [this] {
        stage_ = Stage::ready;
        context_.log(fmt::format("adds gradients with NCCL in a team of {}",
                                 fmt::join(group_->roster().names, ", ")));
      });
}

bool HostTeam::expects(std::span<const SliceRequest> requests, std::size_t lanes) const {
  if (stage_ != Stage::ready || lanes != lanes_) return false;
  const Teammate& self = team_.members[index_of(rank())];
  return requests.size() == self.lanes && requests.front().lane == lane_at(self.first_lane);
}

void HostTeam::contribute(const OpenPushes::Entry& own) {
  next_ = own;
  advance();
}

void HostTeam::add(OpenPushes::Entry own) {
  gradient_ = std::move(own.gradient.dense);
  room_ = sums_.take_free();
  auto push = std::make_shared<std::optional<Push>>(std::move(own.message));
  run(
      [this, push, &group = *group_, until = deadline()] {
        const Charter& charter = context_.charter;
        if (!room_) room_ = std::make_shared<Buffer>(charter.layout.size, charter.memory);
        *push = add_with_team(group, push->value(),
                              gradient_ ? gradient_->values() : std::span<const float>(),
                              room_->values(), until);
      },
      [this, push, is_new = !room_] {
        if (is_new) sums_.add(room_);
        if (!*push) return;
        failures_ = 0;
        if (rank() != GroupRank{}) return;
        const bool has_examples = std::ranges::any_of((*push)->slices, &SliceReport::examples);
        sum_ = {.message = std::move(**push),
                .gradient = {.dense = has_examples ? room_ : nullptr}};
      });
}

void HostTeam::run(std::function<void()> work, std::function<void()> on_success) {
  is_busy_ = true;
  context_.runtime.run(
      Background::bulk_io, std::move(work),
      [this, team = team_.id, on_success = std::move(on_success)](const std::exception_ptr& error) {
        is_busy_ = false;
        if (made_) group_ = std::move(made_);
        if (team == team_.id) error ? fail(error) : on_success();
        gradient_.reset();
        room_.reset();
        advance();
        on_change_();
      });
}

void HostTeam::fail(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Error& cause) {
    context_.log(fmt::format("its team has failed: {}", cause.what()));
  }
  stage_ = Stage::failed;
  report_.has_failed = true;
  ++failures_;
}

std::optional<TeamReport> HostTeam::report() const {
  return failures_ < kMostFailures ? std::optional(report_) : std::nullopt;
}

}  // namespace holdfast
