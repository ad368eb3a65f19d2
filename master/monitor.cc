#include "master/monitor.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "report/stale_status.h"

namespace holdfast {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstLineAfter = 1s;
constexpr Duration kWriteEvery = 200ms;
/// A pause this long is called waiting.
constexpr Duration kNoticeable = 1s;
constexpr std::size_t kRecentActivities = 32;

}  // namespace

Monitor::Monitor(Context& context, EventLog& event_log, RecordWriter& record_writer,
                 const Membership& membership, const Planner& planner,
                 const Checkpointer& checkpointer, std::uint64_t train_examples, std::string url)
    : context_(context),
      events_(event_log),
      record_writer_(record_writer),
      membership_(membership),
      planner_(planner),
      checkpointer_(checkpointer),
      train_examples_(train_examples),
      plotter_(context, event_log, profiler_),
      status_{.step = checkpointer.newest(), .url = std::move(url)},
      lines_(context.now() + kFirstLineAfter) {
  if (const MasterRecord& record = record_writer.record();
      record.last_seen_in == record.placement.timeline) {
    status_.step = std::max(status_.step, record.last_seen_at);
  }
  event_log.observer().on_run(record_writer.record().started);
}

void Monitor::observe(const Overview& overview) {
  if (!overview.is_whole) return;
  const Progress& progress = *overview.last->progress;
  status_.fraction_done = fraction_done(progress);
  status_.epoch = progress.epoch;
  plotter_.observe(planner_.plan().placement, progress);
  if (overview.is_finished) plotter_.plot();
  if (std::exchange(status_.step, progress.step) < progress.step) {
    moved_at_ = membership_.awake_for();
    recent_activities_.clear();
  }
  if (progress.step == planner_.plan().placement.origin) return;

  meter_.add({.time = context_.now(),
              .examples = progress.examples,
              .loss = progress.loss,
              .weight = progress.weight,
              .fraction_done = status_.fraction_done});
  if (latest_ && latest_->examples == progress.examples) return;
  latest_ = {.unix_time = events_.unix_time(), .examples = progress.examples};
  if (!record_writer_.record().began) {
    record_writer_.change().began = latest_;
    events_.note("first_step", {{"step", progress.step}});
  }
  if (overview.is_finished != record_writer_.record().ended.has_value()) {
    record_writer_.change().ended = overview.is_finished ? latest_ : std::nullopt;
  }
}

double Monitor::fraction_done(const Progress& progress) const {
  const TrainSpec& train = context_.config.job.train;
  const auto ratio = [](std::uint64_t part, std::uint64_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };
  double fraction = train.max_steps ? ratio(progress.step, *train.max_steps) : 0;
  if (const std::optional<std::uint64_t> limit = epoch_limit(train)) {
    const double epochs = train_examples_ > 0 ? ratio(progress.examples, train_examples_)
                                              : static_cast<double>(progress.epoch);
    fraction = std::max(fraction, epochs / static_cast<double>(*limit));
  }
  return std::min(fraction, 1.0);
}

double Monitor::examples_per_second() const {
  const std::optional<Milestone>& first = record_writer_.record().began;
  const std::optional<Milestone>& last =
      record_writer_.record().ended ? record_writer_.record().ended : latest_;
  if (!first || !last || last->examples <= first->examples || last->unix_time <= first->unix_time) {
    return 0;
  }
  return static_cast<double>(last->examples - first->examples) /
         (last->unix_time - first->unix_time);
}

Status Monitor::sum_up() {
  plotter_.plot();
  profiler_.take_mean(context_.now());
  list_replicas();
  status_.loss = meter_.loss();
  status_.learning_rate = plotter_.learning_rate();
  status_.checkpoint = checkpointer_.newest();
  for (ReplicaStatus& replica : status_.replicas)
    replica.step_time = profiler_.overall(replica.name);
  return status_;
}

void Monitor::show(const Overview& overview, const Activity& activity,
                   const std::optional<Activity>& aside) {
  const Instant now = context_.now();
  note_activity(activity);
  if (now < write_due_ && written_under_ == planner_.plan().revision) return;
  write_due_ = now + kWriteEvery;
  update_status(overview, activity);
  write_status();
  events_.observer().on_status(status_);

  report_stall();

  std::string line = caption();
  if (aside && aside->mark != activity.mark) line += "; " + aside->text;
  events_.console().draw_bar(status_.fraction_done, line);
  if (!lines_.is_due(now)) return;
  // Data may take days to come.
  const bool is_repeat = std::exchange(last_line_, line) == line;
  if (is_repeat && activity.mark.kind == Activity::Kind::awaiting_data) return;
  if (!events_.console().is_terminal()) events_.console().say(line);
  context_.log(line);
  if (is_training_ && status_.loss) {
    events_.note("progress", {{"step", status_.step},
                              {"epoch", status_.epoch},
                              {"loss", *status_.loss},
                              {"examples_per_second", status_.examples_per_second}});
  }
}

// Cycling through the same few activities, as when a replica is restarted at each try, is no
// movement.
void Monitor::note_activity(const Activity& activity) {
  if (activity.mark.kind == Activity::Kind::awaiting_data) recent_activities_.clear();
  if (std::ranges::count(recent_activities_, activity.mark) > 0) return;
  if (recent_activities_.size() == kRecentActivities) recent_activities_.pop_front();
  recent_activities_.push_back(activity.mark);
  moved_at_ = membership_.awake_for();
}

void Monitor::update_status(const Overview& overview, const Activity& activity) {
  status_.activity = activity.text;
  is_training_ = false;
  const bool is_moving =
      latest_ && still_for() < kNoticeable && activity.mark.kind != Activity::Kind::awaiting_data;
  if (activity.is_training()) {
    const std::optional<std::string> wanted =
        is_moving ? std::nullopt : planner_.waiting_for(overview);
    is_training_ = !wanted;
    status_.activity = wanted ? "waiting for " + *wanted : "training";
  }
  status_.loss = meter_.loss();
  status_.learning_rate = plotter_.learning_rate();
  status_.examples_per_second = is_moving ? meter_.examples_per_second() : 0;
  status_.checkpoint = checkpointer_.newest();
  status_.recoveries = record_writer_.record().lost_replicas.size();
  const bool is_backed =
      planner_.is_complete() &&
      std::ranges::all_of(planner_.plan().placement.shards, [&](const ShardPlacement& shard) {
        return record_writer_.record().backed.contains(shard.pairing);
      });
  status_.copies = 0;
  if (overview.is_whole) status_.copies = is_backed ? 2 : 1;
  if (const Placement& placement = planner_.plan().placement;
      overview.is_whole && !placement.group.members.empty()) {
    const auto members = static_cast<std::uint32_t>(
        std::ranges::count(placement.group.members, true, &GroupMember::has_state));
    status_.copies = placement.shards.empty() ? members : std::min(members, status_.copies);
  }
  list_replicas();
}

void Monitor::list_replicas() {
  const Identity& self = context_.config.hello.identity;
  status_.replicas = {
      {.name = *self.name, .host = self.host, .pid = self.pid, .state = ReplicaState::running}};
  for (const auto& [name, replica] : membership_.replicas()) {
    const auto slices = static_cast<std::uint32_t>(
        replica.is_present()
            ? planner_.lane_assignment().lanes_of(replica.identity.incarnation).size()
            : 0);
    status_.replicas.push_back({.name = name,
                                .host = replica.identity.host,
                                .pid = replica.is_present() ? replica.identity.pid : 0,
                                .state = state_of(replica, slices),
                                .slices = slices,
                                .table_bytes = replica.serving.table_bytes,
                                .step_time = slices > 0 ? profiler_.recent(name) : std::nullopt});
    for (const ShardReport& shard : replica.serving.shards)
      status_.replicas.back().rows += shard.rows;
  }
}

ReplicaState Monitor::state_of(const Replica& replica, std::uint32_t slices) const {
  if (replica.presence == Replica::Presence::retired) return ReplicaState::retired;
  if (!replica.is_present()) return ReplicaState::lost;
  if (!replica.is_responsive(context_.now())) return ReplicaState::silent;
  if (replica.quarantined_at) return ReplicaState::slow;
  if (membership_.is_leaving(replica)) return ReplicaState::leaving;
  if (replica.name().role == Role::ps) {
    const Placement& placement = planner_.plan().placement;
    if (placement.is_empty()) return ReplicaState::starting;
    return copies_on(placement, replica.identity.incarnation) > 0 ? ReplicaState::running
                                                                  : ReplicaState::spare;
  }
  if (!replica.work.ready) return ReplicaState::starting;
  return slices > 0 || replica.name().role == Role::evaluator ? ReplicaState::running
                                                              : ReplicaState::spare;
}

std::string Monitor::caption() const {
  std::string text = fmt::format("step {}", status_.step);
  if (!is_training_) {
    const Duration waited = still_for();
    text += ": " + status_.activity;
    return waited < kNoticeable ? text : fmt::format("{} ({})", text, to_string(waited));
  }
  text += fmt::format(", {} {}", status_.backlog ? "segment" : "epoch", status_.epoch + 1);
  if (const auto epochs = epoch_limit(context_.config.job.train))
    text += fmt::format("/{}", *epochs);
  if (status_.loss) text += fmt::format(", loss {:.4g}", *status_.loss);
  if (status_.examples_per_second > 0) {
    text += fmt::format(", {} examples/s", with_commas(std::llround(status_.examples_per_second)));
  }
  if (const auto left = meter_.time_left()) text += fmt::format(", {} left", to_string(*left));
  return text;
}

void Monitor::write_status() {
  if (std::exchange(is_writing_, true)) return;
  written_under_ = planner_.plan().revision;
  auto must_stop = std::make_shared<bool>(false);
  context_.runtime.run(
      Background::small_io,
      [&store = context_.store, must_stop, status = status_, time = events_.unix_time()] {
        *must_stop = store.size(kStopFile).has_value();
        write_dated_status(store, status, time);
      },
      // A disk that fails is reported by the writes that matter.
      [this, must_stop](const std::exception_ptr& /*error*/) {
        is_writing_ = false;
        is_asked_to_stop_ |= *must_stop;
      });
}

void Monitor::report_stall() {
  const Duration limit = context_.config.wait_limit();
  if (still_for() < stall_after(limit)) return stalled_while_.reset();
  if (stalled_while_) return;
  stalled_while_ = status_.activity;
  events_.warn(
      fmt::format("nothing has moved for {}, while {}; the job stops at {} (cluster.wait_seconds)",
                  to_string(stall_after(limit)), status_.activity, to_string(limit)));
}

std::optional<std::string> Monitor::stall() const {
  const Duration limit = context_.config.wait_limit();
  if (still_for() < limit) return std::nullopt;
  std::string text = fmt::format("nothing moved for {} (cluster.wait_seconds) while {}",
                                 to_string(limit), status_.activity);
  if (stalled_while_ && stalled_while_ != status_.activity)
    text += ", and before that " + *stalled_while_;
  return text;
}

}  // namespace holdfast
