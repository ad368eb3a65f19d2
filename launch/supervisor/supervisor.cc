#include "launch/supervisor/supervisor.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <memory>

#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "core/storage/outage.h"
#include "core/storage/url.h"
#include "launch/supervisor/contact.h"
#include "master/result_writer.h"

namespace holdfast {
namespace {

using namespace std::chrono_literals;

constexpr Duration kShortLife = 3s;
constexpr Duration kLongestBackoff = 500ms;
/// A child that was told to end is probably right. If the job goes on after all, so does the child.
constexpr Duration kAfterCleanExit = 1s;
constexpr Duration kTimeToExit = 2s;
constexpr Duration kOutOfTouch = 3 * kHeartbeat;
constexpr Duration kLookEvery = 200ms;
constexpr std::size_t kMostUnnotedDeaths = 64;

int status_after(int signal) { return signal == SIGINT ? kInterrupted : kStopped; }

}  // namespace

Supervisor::Supervisor(Context& context, Processes& processes, Console& console,
                       SupervisorOptions options)
    : Actor(context),
      processes_(processes),
      console_(console),
      options_(std::move(options)),
      master_(context) {
  for (const ReplicaName name : options_.replicas) children_.push_back({.name = name});
}

void Supervisor::on_message(LinkId link, Message message, Payload /*payload*/) {
  if (!master_.received(link) || end_) return;
  wrong_key_link_ = LinkId::none;
  if (const auto* heartbeat = as<Heartbeat>(message)) {
    if (heartbeat->step > std::exchange(step_, std::max(step_, heartbeat->step)))
      master_crashes_ = 0;
    // A master is at work, so the earlier result has been removed.
    options_.stale_result.reset();
  } else if (const auto* noted = as<DeathAck>(message)) {
    std::erase_if(report_.deaths,
                  [&](const Death& death) { return death.incarnation == noted->incarnation; });
  } else if (const auto* restart = as<Restart>(message)) {
    const auto child = std::ranges::find(children_, restart->incarnation, &Child::incarnation);
    if (child != children_.end()) kill(*child, restart->cause);
  } else if (const auto* retirement = as<Retire>(message)) {
    retire(retirement->name);
  } else if (const auto* order = as<End>(message)) {
    end_as_told(*order, kTimeToExit);
  }
}

void Supervisor::retire(ReplicaName name) {
  const auto child = std::ranges::find(children_, name, &Child::name);
  if (child == children_.end()) return;
  context_.log(fmt::format("{} is retired", to_string(name)));
  kill(*child, "");
  children_.erase(child);
  report_.retired.push_back(name);
}

void Supervisor::kill(Child& child, std::string cause) {
  if (child.incarnation == Incarnation::none) return;
  child.killed_for = std::move(cause);
  processes_.kill(child.incarnation);
}

void Supervisor::start_children() {
  for (Child& child : children_) {
    if (end_ || child.incarnation != Incarnation::none || context_.now() < child.start_at) continue;
    child.started = context_.now();
    child.killed_for.clear();
    try {
      child.incarnation = processes_.start(child.name, master_.peer().address());
    } catch (const Error& error) {
      // A child that never started needs an incarnation for the master to count its death.
      child.incarnation = static_cast<Incarnation>(
          static_cast<std::uint64_t>(context_.config.self()) +
          static_cast<std::uint64_t>(context_.now().time_since_epoch().count()));
      record_death(child, fmt::format("could not be started ({})", error.what()));
    }
  }
}

void Supervisor::on_exit(const Exit& exit) {
  const auto child = std::ranges::find(children_, exit.incarnation, &Child::incarnation);
  if (child == children_.end()) return;
  if (exit.cause && !end_) {
    record_death(*child, child->killed_for.empty() ? *exit.cause : child->killed_for);
    start_children();
  } else {
    child->incarnation = Incarnation::none;
    child->start_at = context_.now() + kAfterCleanExit;
  }
  exit_when_alone();
}

void Supervisor::record_death(Child& child, std::string cause) {
  context_.log(fmt::format("{} {}", to_string(child.name), cause));
  const Instant now = context_.now();
  child.short_lives = now - child.started < kShortLife ? child.short_lives + 1 : 0;
  const int repeats = static_cast<int>(std::max(child.short_lives, 1U)) - 1;
  child.start_at = now + std::min(repeats * kTick, kLongestBackoff);
  if (child.name.role == Role::master && !tells_of_outage(cause)) count_master_crash(cause);

  if (report_.deaths.size() == kMostUnnotedDeaths) report_.deaths.erase(report_.deaths.begin());
  report_.deaths.push_back({.name = child.name,
                            .incarnation = std::exchange(child.incarnation, Incarnation::none),
                            .cause = std::move(cause),
                            .short_lives = child.short_lives});
  master_.report(report_);
}

void Supervisor::count_master_crash(const std::string& cause) {
  if (master_crashes_++ == 0) first_master_crash_ = cause;
  if (master_crashes_ < context_.config.job.cluster.max_restarts) return;
  const Identity master{.name = ReplicaName{.role = Role::master},
                        .host = context_.config.hello.identity.host};
  const Result result{.exit_status = kFailed,
                      .error = fmt::format("{} {}, and restarts did not help: {} crashes in a row",
                                           describe(master), first_master_crash_, master_crashes_)};
  is_writing_result_ = true;
  context_.runtime.run(
      Background::small_io, [&store = context_.store, result] { write_result(store, result); },
      [this](const std::exception_ptr& error) {
        if (error) console_.complain(message_of(error));
        is_writing_result_ = false;
        exit_when_alone();
      });
  end(end_of_job(result, true), Duration{});
}

void Supervisor::on_stop_signal(int signal) {
  if (end_) return;
  if (report_.stop_signal == 0) {
    report_.stop_signal = signal;
    context_.log(fmt::format("got signal {}", signal));
    master_.report(report_);
  } else if (signal == SIGINT) {
    end({.exit_status = kInterrupted,
         .line = "stopped without saving; the same command resumes from the last checkpoint"},
        Duration{});
  }
}

void Supervisor::on_save_signal() {
  ++report_.save_requests;
  master_.report(report_);
}

void Supervisor::on_close(LinkId link, std::string_view why) {
  if (link != wrong_key_link_) wrong_key_link_ = LinkId::none;
  if (master_.closed(link, why)) on_tick();
}

void Supervisor::on_tick() {
  if (end_) return exit_when_alone();
  start_children();
  watch_directory();
  if (master_.report_is_due()) master_.report(report_);
  if (master_.silent_for() > kOutOfTouch) {
    on_master_silent();
  } else {
    lines_ = Cadence(context_.now() + kLineEvery);
  }
}

void Supervisor::watch_directory() {
  if (!options_.check_directory || is_checking_ || context_.now() < next_check_) return;
  is_checking_ = true;
  context_.runtime.run(Background::small_io, options_.check_directory,
                       [this](const std::exception_ptr& error) {
                         is_checking_ = false;
                         next_check_ = context_.now() + options_.check_every;
                         has_lost_directory(error);
                       });
}

bool Supervisor::has_lost_directory(const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
    return false;
  } catch (const DirectoryLost& loss) {
    const Result result{.exit_status = kFailed, .error = loss.what()};
    if (!end_) end_as_told(end_of_job(result, master_child() != nullptr), Duration{});
    return true;
  } catch (const std::exception&) {
    return false;  // A disk that fails is reported by the writes that matter.
  }
}

void Supervisor::on_master_silent() {
  look_in_directory();
  const ClusterOptions& options = context_.config.job.cluster;
  const Duration silence = master_.silent_for();
  Child* master = master_child();
  const Duration age = master != nullptr ? context_.now() - master->started : Duration{};
  // A master reads the model directory before its first word, and so waits for a bucket in silence.
  const bool awaits_bucket =
      master != nullptr && silence >= age && is_url(context_.store.locate(""));
  const bool can_only_wait =
      master == nullptr || (awaits_bucket && silence > context_.config.timeout());
  if (awaits_bucket) {
    // Each start gets as long as all those before it, so that a slow one is let finish.
    if (age > std::max(context_.config.timeout(), silence - age)) {
      kill(*master,
           Outage::marked_as_outage("had not read the model directory after " + to_string(age)));
    }
  } else if (master != nullptr && std::min(silence, age) > context_.config.timeout()) {
    kill(*master, "was frozen for " + to_string(context_.config.timeout()));
  }
  if (can_only_wait && report_.stop_signal != 0 &&
      (step_ == 0 || silence > context_.config.timeout())) {
    return end({.exit_status = status_after(report_.stop_signal), .line = "stopped"}, Duration{});
  }

  const Peer& peer = master_.peer();
  const std::string whom =
      awaits_bucket
          ? "the master, which is reading " + context_.store.locate("")
          : fmt::format(
                "the master at {}{}", to_string(peer.address()),
                peer.last_failure().empty() ? "" : fmt::format(" ({})", peer.last_failure()));
  // An earlier job may hold the port for a little while, but not for long.
  if (wrong_key_link_ == LinkId::none) wrong_key_from_ = silence;
  if (silence - wrong_key_from_ > context_.config.timeout()) {
    end({.exit_status = kBadInput,
         .line = fmt::format("{} is another job's, or its host does not share the model directory "
                             "{} or HOLDFAST_KEY with this one",
                             whom, context_.store.locate(""))},
        Duration{});
  } else if (can_only_wait && silence > from_seconds(options.wait_seconds)) {
    end({.exit_status = kStopped,
         .line = fmt::format("stopped: no word for {} (cluster.wait_seconds) from {}",
                             to_string(from_seconds(options.wait_seconds)), whom)},
        Duration{});
  } else if (lines_.is_due(context_.now())) {
    console_.say(fmt::format("waiting {} for {}", to_string(silence), whom));
  }
}

void Supervisor::look_in_directory() {
  if (is_looking_ || context_.now() < next_look_) return;
  is_looking_ = true;
  struct Found {
    std::optional<Result> result;
    std::optional<Contact> contact;
  };
  auto found = std::make_shared<Found>();
  context_.runtime.run(
      Background::small_io,
      [&store = context_.store, found, options = options_] {
        if (options.follows_contact) found->contact = read_contact(store);
        if (store.read_text(kResultFile) != options.stale_result)
          found->result = read_result(store);
        // If the directory has been replaced, what was found is another job's.
        if (options.check_directory) options.check_directory();
      },
      [this, found](const std::exception_ptr& error) {
        is_looking_ = false;
        next_look_ = context_.now() + kLookEvery;
        if (error) context_.log(message_of(error));
        if (end_ || has_lost_directory(error)) return;
        if (found->result) {
          end_as_told(end_of_job(*found->result, master_child() != nullptr), Duration{});
        } else if (found->contact && found->contact->master != master_.peer().address()) {
          follow(found->contact->master);
        }
      });
}

void Supervisor::follow(const Address& master) {
  context_.log("the master has moved to " + to_string(master));
  master_.move_to(master);
  wrong_key_link_ = LinkId::none;
  for (Child& child : children_) kill(child, "was restarted for a new master");
}

void Supervisor::end_as_told(const End& order, Duration grace) {
  was_told_to_end_ = master_child() == nullptr;
  end(options_.leaves_status_to_chief && order.exit_status != kBadInput ? End{} : order, grace);
}

void Supervisor::end(End end, Duration grace) {
  context_.log(fmt::format("ends with status {}. {}", end.exit_status, end.line));
  end_ = std::move(end);
  exit_by_ = context_.now() + grace;
  exit_when_alone();
}

void Supervisor::exit_when_alone() {
  if (!end_ || is_writing_result_) return;
  const bool is_alone = std::ranges::all_of(
      children_, [](const Child& child) { return child.incarnation == Incarnation::none; });
  if (is_alone || context_.now() >= exit_by_) context_.runtime.exit(end_->exit_status);
}

Supervisor::Child* Supervisor::master_child() {
  const auto found = std::ranges::find(children_, ReplicaName{.role = Role::master}, &Child::name);
  return found == children_.end() ? nullptr : &*found;
}

}  // namespace holdfast
