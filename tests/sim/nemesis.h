#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "tests/sim/cluster.h"

namespace holdfast::sim {

/// Injects a scenario's faults: some at random moments, and some at the moment when a message of a
/// chosen kind is sent or a file is written, since the dangerous moments are short.
class Nemesis {
 public:
  /// Begins at once. It takes the disk's `before_change`.
  Nemesis(const Environment& environment, Cluster& cluster);

  /// Must see every message as it is sent.
  void on_message(Process& sender, std::size_t kind);
  /// Injects no more faults, and undoes those that last, apart from hosts that are gone for good.
  void stop();

  bool has_stopped() const { return has_stopped_; }
  std::uint32_t injected() const { return injected_; }

 private:
  void plan_next();
  void strike(const std::shared_ptr<Process>& victim);
  /// Hits the master's host, which few other faults keep away for as long as a takeover needs.
  void strike_leader();
  void inject_lossless(Process& victim);
  /// Crashes the host if all the state has copies elsewhere.
  void lose_spare_host(Host& host);
  void inject_any(Process& victim);
  void hit_process(Process& victim, Duration longest_freeze);
  void hit_host(Host& host);
  void hit_network(const Host& host);
  void hit_disk();
  void for_a_while(Duration longest, std::function<void()> undo);
  bool has_two_copies() const;
  /// Whether the dense parameters would outlive this worker.
  bool has_another_copy(const Process& worker) const;
  bool can_spare(const Host& host) const;
  Host& host_of(const Process& process);

  Environment environment_;
  Cluster& cluster_;
  Duration timeout_;
  std::uint32_t injected_ = 0;
  /// Hits the sender of the next message of this kind, or the writer of the next file.
  std::optional<std::size_t> trapped_kind_;
  bool is_disk_trapped_ = false;
  std::vector<std::function<void()>> undos_;
  /// Processes that may be on their way out, even if they still run.
  std::set<Incarnation> struck_;
  bool has_stopped_ = false;
};

}  // namespace holdfast::sim
