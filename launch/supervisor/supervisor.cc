#include "launch/supervisor/supervisor.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <memory>

#include "core/base/error_kind.h"
#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "core/storage/outage.h"
#include "core/storage/term_store.h"
#include "core/storage/unavailable.h"
#include "core/storage/url.h"
#include "master/result_writer.h"

namespace holdfast {
namespace {

using namespace std::chrono_literals;

constexpr Duration kShortLife = 3s;
constexpr Duration kLongestBackoff = 500ms;
/// A child that was told to end is probably right. If the job goes on after all, so does the child.
constexpr Duration kAfterCleanExit = 1s;
constexpr Duration kTimeToExit = 2s;
constexpr Duration kAnswerKeyRequestsEvery = 1s;
constexpr std::size_t kMostUnnotedDeaths = 64;

int status_after(int signal) { return signal == SIGINT ? kInterrupted : kStopped; }

/// For the chief of the run that `term` belongs to. A run has one chief.
bool is_another_run(const Lease& lease, Term term) {
  return lease.begins_run && lease.master && lease.term > term;
}

std::string describe_master(const Peer& peer) {
  const std::string whom = "the master at " + to_string(peer.address());
  return peer.last_failure().empty() ? whom : fmt::format("{} ({})", whom, peer.last_failure());
}

ElectionOptions election_options(const SupervisorOptions& options, const ProcessConfig& config) {
  // A launcher need not make an evaluator's host reachable.
  const bool only_evaluates = !config.hello.identity.is_chief && !options.replicas.empty() &&
                              options.replicas.front().role == Role::evaluator;
  // A host that reads no data can neither evaluate nor watch a folder.
  const bool lacks_data =
      (config.evaluates_periodically() || config.job.data.follow) && !options.can_evaluate;
  return {.lease = options.lease,
          .may_stand = !only_evaluates,
          .deference = lacks_data ? 2 * lookup_interval(config.lease_length) : Duration{},
          .key_mark = options.run.key_mark};
}

}  // namespace

Supervisor::Supervisor(Context& context, LeaseStore& leases, Processes& processes, Console& console,
                       SupervisorOptions options)
    : Actor(context),
      processes_(processes),
      console_(console),
      options_(std::move(options)),
      master_(context, std::bind_front(&Supervisor::on_lease, this)),
      election_(context, leases, election_options(options_, context.config),
                {.listen = [this] { return processes_.listen_for_master(); },
                 .on_elected = std::bind_front(&Supervisor::on_elected, this),
                 .on_deposed = std::bind_front(&Supervisor::on_deposed, this),
                 .on_error =
                     [this](const std::exception_ptr& error) {
                       if (!has_lost_directory(error)) context_.log(message_of(error));
                     }}) {
  for (const ReplicaName name : options_.replicas) children_.push_back({.name = name});
  if (election_.leads()) lead(options_.run);
}

void Supervisor::lead(const RunInfo& run) {
  children_.insert(children_.begin(), {.name = {.role = Role::master}, .needs_lease = true});
  master_crashes_ = 0;
  const ReplicaName evaluator{.role = Role::evaluator, .index = run.evaluator};
  if (options_.can_evaluate && context_.config.evaluates_periodically() &&
      std::ranges::count(report_.retired, evaluator) == 0) {
    children_.push_back({.name = evaluator, .needs_lease = true});
  }
}

void Supervisor::on_elected(const Lease& before, const RunInfo& run) {
  was_elected_too_late_ = end_.has_value();
  if (end_) return;
  console_.say(fmt::format("taking over from the master on {}", before.host));
  // The same supervisor may lose the lease more than once.
  const auto incarnation = static_cast<Incarnation>(
      static_cast<std::uint64_t>(before.holder) + (static_cast<std::uint64_t>(before.term) << 32U));
  report_.deaths.push_back({.name = {.role = Role::master},
                            .incarnation = incarnation,
                            .cause = before.state == Lease::State::offered
                                         ? "left, or was cut off"
                                         : "was lost together with its supervisor",
                            .former_host = before.host,
                            .missed_for = master_.silent_for()});
  master_.follow(election_.lease());
  lead(run);
  start_children();
}

void Supervisor::on_deposed(const Lease& later) {
  for (Child& child : children_) {
    if (child.needs_lease) kill(child, "");
  }
  std::erase_if(children_, [](const Child& child) { return child.needs_lease; });
  if (!end_) console_.say("the master has moved to " + later.host);
  master_.follow(later);
  on_lease(later, context_.now());
}

void Supervisor::on_lease(const Lease& lease, Instant asked) {
  if (is_chief() && is_another_run(lease, context_.config.term)) {
    has_lost_directory(std::make_exception_ptr(DirectoryLost(context_.store.locate(""))));
  }
  election_.on_lease(lease, asked);
}

std::optional<Lease> Supervisor::lease_to_leave() const {
  if (!election_.leads()) return std::nullopt;
  Lease lease = election_.lease();
  const bool job_goes_on = was_elected_too_late_ || (!is_chief() && report_.stop_signal != 0);
  lease.state = job_goes_on ? Lease::State::offered : Lease::State::released;
  return lease;
}

void Supervisor::on_message(LinkId link, Message message, Payload /*payload*/) {
  if (!master_.received(link, message) || end_) return;
  wrong_key_link_ = LinkId::none;
  if (const auto* heartbeat = as<Heartbeat>(message)) {
    if (heartbeat->step > std::exchange(step_, std::max(step_, heartbeat->step)))
      master_crashes_ = 0;
    // A master is at work, so the earlier result has been removed.
    options_.stale_result.reset();
    election_.on_heartbeat(*heartbeat);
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
      child.incarnation = processes_.start(child.name, master_.peer().address(), master_.term());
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
      Background::small_io,
      [&store = context_.store, lease = election_.lease(), result] {
        TermStore own(store, lease.term, lease.holder);
        write_result(own, result);
      },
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
  election_.on_tick();
  if (end_) return exit_when_alone();
  watch_directory();
  if (master_.report_is_due()) master_.report(report_);
  if (master_.silent_for() > MasterLink::kOutOfTouch) {
    on_master_silent();
  } else {
    lines_ = Cadence(context_.now() + kLineEvery);
  }
  // Last, since the master is not heard while a fork is awaited.
  start_children();
}

void Supervisor::watch_directory() {
  if (!options_.check_directory || is_checking_ || context_.now() < next_check_) return;
  is_checking_ = true;
  const bool gives_keys = options_.answer_key_requests && election_.leads();
  context_.runtime.run(
      Background::small_io,
      [options = options_, gives_keys] {
        options.check_directory();
        if (gives_keys) options.answer_key_requests();
      },
      [this, gives_keys](const std::exception_ptr& error) {
        is_checking_ = false;
        next_check_ =
            context_.now() + (gives_keys ? kAnswerKeyRequestsEvery : options_.check_every);
        has_lost_directory(error);
      });
}

bool Supervisor::has_lost_directory(const std::exception_ptr& error) {
  // A disk that fails in another way is reported by the writes that matter.
  if (!is_error_of<DirectoryLost>(error)) return false;
  const Result result{.exit_status = kFailed, .error = message_of(error)};
  if (!end_) end_as_told(end_of_job(result, answers()), Duration{});
  return true;
}

void Supervisor::on_master_silent() {
  look_in_directory();
  const Duration silence = master_.silent_for();
  const Duration timeout = context_.config.timeout();
  Child* master = master_child();
  // A master reads the model directory before its first word, and so waits for a bucket in silence.
  const bool awaits_bucket = master != nullptr && silence >= context_.now() - master->started &&
                             is_url(context_.store.locate(""));
  if (master != nullptr) kill_if_stuck(*master, awaits_bucket);

  const bool can_only_wait = master == nullptr || (awaits_bucket && silence > timeout);
  if (can_only_wait && report_.stop_signal != 0 && (step_ == 0 || silence > timeout)) {
    return end({.exit_status = status_after(report_.stop_signal), .line = "stopped"}, Duration{});
  }
  const std::string whom = awaits_bucket
                               ? "the master, which is reading " + context_.store.locate("")
                               : describe_master(master_.peer());
  // An earlier job may hold the port for a little while, but not for long.
  if (wrong_key_link_ == LinkId::none) wrong_key_from_ = silence;
  if (silence - wrong_key_from_ > timeout) {
    end(refusal_by(whom), Duration{});
  } else if (can_only_wait && silence > context_.config.wait_limit()) {
    end({.exit_status = kStopped,
         .line = fmt::format("stopped: no word for {} (cluster.wait_seconds) from {}",
                             to_string(context_.config.wait_limit()), whom)},
        Duration{});
  } else if (lines_.is_due(context_.now())) {
    console_.say(fmt::format("waiting {} for {}", to_string(silence), whom));
  }
}

void Supervisor::kill_if_stuck(Child& master, bool awaits_bucket) {
  const Duration silence = master_.silent_for();
  const Duration age = context_.now() - master.started;
  // Each start gets as long as all those before it, so that a slow one is let finish.
  const Duration limit = std::max(context_.config.timeout(), silence - age);
  if (std::min(silence, age) <= limit) return;
  kill(master, awaits_bucket ? Outage::marked_as_outage("had not read the model directory after " +
                                                        to_string(age))
                             : "was frozen for " + to_string(limit));
}

End Supervisor::refusal_by(const std::string& master) const {
  if (wrong_key_link_ == other_build_link_) {
    return {.exit_status = kBadInput,
            .line = master + " is another build; install the same one on every host"};
  }
  if (options_.answer_key_requests) {
    return {.exit_status = kStopped,
            .line = fmt::format(
                "stopped: {} has begun a run with a new key; the same command joins it", master)};
  }
  return {.exit_status = kBadInput,
          .line = fmt::format("{} is another job's, or its host does not share the model directory "
                              "{} or HOLDFAST_KEY with this one",
                              master, context_.store.locate(""))};
}

void Supervisor::look_in_directory() {
  if (is_looking_ || context_.now() < next_look_) return;
  is_looking_ = true;
  auto result = std::make_shared<std::optional<Result>>();
  context_.runtime.run(
      Background::small_io,
      [&store = context_.store, result, options = options_,
       own = is_chief() ? context_.config.term : Term::none] {
        if (store.read_text(kResultFile) != options.stale_result) *result = read_result(store);
        // If the directory has been replaced, what was found is another job's.
        if (options.check_directory) options.check_directory();
        if (*result && own != Term::none &&
            is_another_run(read_lease(store).value_or(Lease{}), own))
          throw DirectoryLost(store.locate(""));
        if (options.answer_key_requests) options.answer_key_requests();
      },
      [this, result](const std::exception_ptr& error) {
        is_looking_ = false;
        next_look_ = context_.now() + master_.time_between_looks();
        if (error) context_.log(message_of(error));
        if (end_ || has_lost_directory(error)) return;
        if (*result) end_as_told(end_of_job(**result, answers()), Duration{});
      });
}

void Supervisor::end_as_told(const End& order, Duration grace) {
  was_told_to_end_ = !order.is_answer;
  const bool is_silent =
      options_.leaves_status_to_chief && !order.is_answer && order.exit_status != kBadInput;
  end(is_silent ? End{} : order, grace);
}

void Supervisor::end(End end, Duration grace) {
  context_.log(fmt::format("ends with status {}. {}", end.exit_status, end.line));
  end_ = std::move(end);
  election_.withdraw();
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
