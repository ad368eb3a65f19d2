#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "tests/sim/cluster.h"
#include "tests/sim/script.h"

namespace holdfast::sim {

/// "master", "ps0", "worker1": a replica's name as one word of a script.
std::string script_name(ReplicaName name);
/// A supervisor goes by its host's name.
std::string script_name(const Identity& identity);

/// The name of a message's type, such as "Push".
std::string_view kind_of(Message message);
bool is_message_kind(std::string_view word);

/// Turns what a run sends, writes and says into lines that show its decisions. It leaves out all
/// that no decision bears on: times, rates, scores and sizes. A replica's second life is
/// "worker1#2".
class Transcript {
 public:
  /// `cluster` must outlive it.
  explicit Transcript(const Cluster& cluster) : cluster_(cluster) {}

  void on_send(Incarnation from, Incarnation to, Message message);
  /// After a synced write.
  void on_write(std::string_view file);
  void on_line(const Host& host, std::string_view line);
  /// After each event. The plans that one event sends make one entry.
  void on_event();

  void add(std::string line) { lines_.push_back(std::move(line)); }
  /// Adds the hosts that have exited. They do so in no order that matters, so this is left to the
  /// end of a command.
  void add_exits();
  /// The lines since the last call.
  Lines take();

  /// Of a process that has been seen: without its life.
  const std::string& name_of(Incarnation process) const { return processes_.at(process).name; }
  /// "worker1 -> ps0: Push of lane 1 from version 3".
  std::string describe(Incarnation from, Incarnation to, Message message) const;
  /// "shard 0 at 4, shard 1 at 3", as last reported in this view.
  std::string describe_versions() const;
  /// Whether every shard has reported this version, or a later one, in this view.
  bool has_reached(Step step) const;

 private:
  struct Life {
    std::string name;
    int number = 0;
  };

  void note_new_processes();
  void on_plan(Incarnation from, Incarnation to, const Plan& plan);
  void on_report(const ServerReport& report);
  void add_plan();
  /// Adds "`topic`: `text`", unless that is what it last said on the topic.
  void add_if_changed(const std::string& topic, const std::string& text);
  std::string label(Incarnation process) const;
  std::string shard_name(ShardId shard) const;

  const Cluster& cluster_;
  Lines lines_;
  std::map<Incarnation, Life> processes_;
  std::map<std::string, int> lives_;

  /// The newest plan: its master and revision, and what it has told each replica.
  std::pair<Incarnation, Revision> plan_id_{};
  Placement placement_;
  std::map<std::string, std::vector<LaneId>> lanes_;
  bool has_new_plan_ = false;
  /// From a launch of the master's host to the first gradient, lanes only follow the order in which
  /// the workers become ready, and are left out.
  bool is_starting_ = true;
  std::map<std::string, std::string> last_said_;

  std::map<ShardId, Step> versions_;
  std::set<Pairing> caught_up_;
  /// What waiting hosts have said since the last `take`.
  std::set<std::string> reminders_;
  /// The hosts that have exited, by their status and last line.
  std::map<std::pair<int, std::string>, std::set<std::string>> exits_;
};

}  // namespace holdfast::sim
