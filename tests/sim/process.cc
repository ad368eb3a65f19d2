#include "tests/sim/process.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "fault/membership.h"

namespace holdfast::sim {
namespace {

constexpr int kKilledStatus = 137;

Log log_for(World& world, const Identity& identity) {
  return [&world, name = describe(identity)](std::string_view line) {
    world.note(fmt::format("[{}] {}", name, line));
  };
}

}  // namespace

Process::Process(World& world, Network& network, Store& store, const ProcessConfig& config,
                 TaskTimes task_times, OnEnd on_end)
    : world_(world),
      network_(network),
      task_times_(task_times),
      on_end_(std::move(on_end)),
      context_(config, *this, store, log_for(world, config.hello.identity)) {}

Process::~Process() {
  is_alive_ = false;
  held_.clear();
  tasks_ = {};
  node_.reset();
}

void Process::start(const std::function<std::unique_ptr<Node>(Context&)>& make_node) {
  post([this, make_node] {
    node_ = make_node(context_);
    tick();
  });
}

Instant Process::now() const {
  const Duration awake = clock_.read(world_.now()).time_since_epoch();
  return Instant(std::chrono::duration_cast<Duration>(awake * clock_rate_));
}

void Process::tick() {
  clock_.read(world_.now());
  later(kTick - std::chrono::milliseconds(1) + world_.up_to(kTick / 10), &Process::tick);
  node_->on_tick();
}

void Process::later(Duration delay, std::function<void(Process&)> event) {
  const CostMeter::Scope scope(world_.cost_meter, std::nullopt);
  world_.after(delay, [self = weak_from_this(), event = std::move(event)] {
    if (const auto process = self.lock()) process->post([&it = *process, event] { event(it); });
  });
}

void Process::post(std::function<void()> event) {
  if (!is_alive_) return;
  if (is_frozen_) return held_.push_back(std::move(event));
  try {
    const CostMeter::Scope scope(world_.cost_meter, role());
    event();
  } catch (const Crash& crash) {
    world_.acting_term.reset();
    kill(crash.cause);
  } catch (const Error& error) {
    kill(fmt::format("failed ({})", error.what()));
  }
}

void Process::thaw() {
  is_frozen_ = false;
  for (std::function<void()>& event : std::exchange(held_, {})) post(std::move(event));
}

void Process::resume() {
  hung_.clear();
  for (const std::size_t thread : std::exchange(overdue_, {})) {
    later({}, [thread](Process& self) { self.do_task(thread); });
  }
}

void Process::receive(LinkId link, std::vector<std::byte> message, Payload payload) {
  post([this, link, message = std::move(message), payload = std::move(payload)]() mutable {
    if (closed_.contains(link)) return;
    known_.insert(link);
    has_received_ = true;
    world_.cost_meter.count_message(message.size());
    node_->on_frame(link, message, std::move(payload));
  });
}

void Process::lose(LinkId link, const std::string& why) {
  post([this, link, why] {
    if (known_.erase(link) > 0) node_->on_close(link, why);
  });
}

LinkId Process::dial(const Address& address) {
  const CostMeter::Scope scope(world_.cost_meter, std::nullopt);
  return is_alive_ ? *known_.insert(network_.dial(*this, address)).first : LinkId::none;
}

void Process::send(LinkId link, std::span<const std::byte> message, const Payload& payload) {
  world_.cost_meter.count_message(message.size());
  const CostMeter::Scope scope(world_.cost_meter, std::nullopt);
  if (is_alive_) network_.send(link, message, payload);
}

void Process::close(LinkId link) {
  if (!is_alive_) return;
  const CostMeter::Scope scope(world_.cost_meter, std::nullopt);
  known_.erase(link);
  closed_.insert(link);
  network_.close(link);
}

void Process::run(Background thread, Work work, Done done) {
  const auto index = static_cast<std::size_t>(thread);
  tasks_[index].push_back({std::move(work), std::move(done)});
  if (tasks_[index].size() == 1) begin_task(index);
}

void Process::begin_task(std::size_t thread) {
  // A disk that took longer than cluster.wait_seconds would rightly stop the job.
  const bool is_io = thread != static_cast<std::size_t>(Background::compute);
  const Duration longest = task_times_[thread] * (is_io ? std::min(slowness_, 10) : slowness_);
  later((is_io ? Duration{} : slice_time_) + (longest / 4) + world_.up_to(longest),
        [thread](Process& self) { self.do_task(thread); });
}

// The work happens at one instant, some time after it was asked for and before it is known done.
void Process::do_task(std::size_t thread) {
  const bool is_compute = thread == static_cast<std::size_t>(Background::compute);
  if (hung_.contains(thread)) {
    overdue_.insert(thread);
    return;
  }
  std::exception_ptr error;
  try {
    // The toy's arithmetic says nothing of a real model's.
    const CostMeter::Scope scope(world_.cost_meter, is_compute ? std::nullopt : role());
    if (role() == Role::master) world_.acting_term = context_.config.term;
    tasks_[thread].front().work();
  } catch (const Error&) {
    error = std::current_exception();
  }
  world_.acting_term.reset();
  later(world_.up_to(task_times_[thread]), [thread, error](Process& self) {
    const Task task = std::move(self.tasks_[thread].front());
    self.tasks_[thread].pop_front();
    if (!self.tasks_[thread].empty()) self.begin_task(thread);
    task.done(error);
  });
}

std::optional<Role> Process::role() const {
  return identity().name ? std::optional(identity().name->role) : std::nullopt;
}

void Process::exit(int status) {
  const CostMeter::Scope scope(world_.cost_meter, std::nullopt);
  for (const LinkId link : std::exchange(known_, {})) network_.close(link);
  end(status, std::string(kCancelled));
}

void Process::kill(const std::string& cause) { end(kKilledStatus, cause); }

void Process::end(int status, const std::string& cause) {
  if (!std::exchange(is_alive_, false)) return;
  context_.log(status == kKilledStatus ? cause : fmt::format("exits with status {}", status));
  network_.abandon(*this);
  on_end_(status, cause);
}

}  // namespace holdfast::sim
