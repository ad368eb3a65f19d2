#pragma once

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <set>
#include <string>

#include "core/base/awake_clock.h"
#include "core/protocol/actor.h"
#include "tests/sim/network.h"

namespace holdfast::sim {

/// Thrown inside a background task to kill its process there. No role catches it.
struct Crash {
  std::string cause;
};

/// How long background tasks take at most, by Background.
using TaskTimes = std::array<Duration, kBackgroundThreads>;

/// A Runtime on the simulated clock. It runs one production node, and can be frozen and killed.
class Process final : public Runtime, public std::enable_shared_from_this<Process> {
 public:
  /// Gets a shell's exit status, and the cause of a death.
  using OnEnd = std::function<void(int status, const std::string& cause)>;

  Process(World& world, Network& network, Store& store, const ProcessConfig& config,
          TaskTimes task_times, OnEnd on_end);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() override;

  /// Makes the node and starts to tick.
  void start(const std::function<std::unique_ptr<Node>(Context&)>& make_node);
  /// Runs `event` on the node's thread: now, or when the process thaws.
  void post(std::function<void()> event);
  void receive(LinkId link, std::vector<std::byte> message, Payload payload);
  /// Whether the node has been given any message.
  bool has_received() const { return has_received_; }
  /// Tells the node that a link has closed.
  void lose(LinkId link, const std::string& why);

  void kill(const std::string& cause);
  void freeze() { is_frozen_ = true; }
  void thaw();
  /// Stretches the tasks that begin from now on.
  void slow_down(int factor) { slowness_ = factor; }
  /// Call it before `start`.
  void set_clock_rate(double rate) { clock_rate_ = rate; }
  /// Every compute task that begins from now on takes `time` beyond its share of TaskTimes.
  void set_slice_time(Duration time) { slice_time_ = time; }
  /// That thread does no more work until `resume`, though the node goes on answering.
  void hang(Background thread) { hung_.insert(static_cast<std::size_t>(thread)); }
  void resume();

  bool is_alive() const { return is_alive_; }
  bool is_running() const { return is_alive_ && !is_frozen_ && node_ != nullptr; }
  const Identity& identity() const { return context_.config.hello.identity; }
  const std::string& host() const { return identity().host; }
  Node* node() { return node_.get(); }

  Instant now() const override;
  LinkId dial(const Address& address) override;
  void send(LinkId link, std::span<const std::byte> message, const Payload& payload) override;
  void close(LinkId link) override;
  void run(Background thread, Work work, Done done) override;
  void exit(int status) override;

 private:
  struct Task {
    Work work;
    Done done;
  };

  /// Nothing for a supervisor.
  std::optional<Role> role() const;
  void later(Duration delay, std::function<void(Process&)> event);
  void tick();
  void begin_task(std::size_t thread);
  void do_task(std::size_t thread);
  void end(int status, const std::string& cause);

  World& world_;
  Network& network_;
  /// Every tick reads it, as a thread does in production.
  mutable AwakeClock clock_{world_.now()};
  double clock_rate_ = 1;
  TaskTimes task_times_;
  OnEnd on_end_;
  Context context_;
  bool is_alive_ = true;
  bool is_frozen_ = false;
  bool has_received_ = false;
  Duration slice_time_{};
  /// The threads that hang, and those of them whose next task is overdue.
  std::set<std::size_t> hung_;
  std::set<std::size_t> overdue_;
  int slowness_ = 1;
  /// The open links that the node has heard of, and so must be told the end of.
  std::set<LinkId> known_;
  /// The links that the node has closed itself.
  std::set<LinkId> closed_;
  std::unique_ptr<Node> node_;
  std::array<std::deque<Task>, kBackgroundThreads> tasks_;
  /// The events that came while it was frozen.
  std::deque<std::function<void()>> held_;
};

}  // namespace holdfast::sim
