#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fault/planner.h"

namespace holdfast {

/// Follows each loss until training has gone on, and then reports the loss and the recovery in one
/// line. It changes nothing about the recovery itself.
class RecoveryReporter {
 public:
  RecoveryReporter(Context& context, EventLog& event_log, RecordWriter& record_writer,
                   const Membership& membership, const Planner& planner);

  /// Call before the planner has reacted. A second loss of the same process amends its entry.
  void on_loss(const ReplicaFailure& loss, Step reached);
  /// A process that was given up, or quarantined, is at work again.
  void on_return(const Identity& identity);
  void advance(const Overview& overview);
  /// Reports every open loss, recovered or not, since the job is ending.
  void report_all();

 private:
  struct OpenLoss {
    Incarnation incarnation = Incarnation::none;
    /// The loss's place among this run's, counting those that the record has dropped.
    std::size_t number = 0;
    Instant since;
    Instant opened;
    bool is_guess = false;
    /// Training needed the replica.
    bool had_work = false;
    /// It was the master on another supervisor, which may or may not have had replicas at work.
    bool has_moved = false;
    std::vector<LaneId> lanes;
    Timeline timeline = Timeline::none;
    Step step = 0;
    /// The first plan since the loss, and the longest that a shard has stood still under any from
    /// it on.
    Revision first_plan = Revision::none;
    Duration longest_standstill{};
    /// The first plan under which training could go on.
    std::optional<Revision> recovered_by;
    std::string remedy;
    std::optional<Duration> paused;
  };

  void amend(std::size_t index, const ReplicaFailure& loss);
  void follow(OpenLoss& open, const Overview& overview);
  std::string remedy_for(const OpenLoss& open);
  void report(const OpenLoss& open);
  LostReplica& lost_replica_of(const OpenLoss& open) {
    return record_writer_.change().lost_replicas[open.number - dropped_];
  }

  Context& context_;
  EventLog& events_;
  RecordWriter& record_writer_;
  const Membership& membership_;
  const Planner& planner_;
  std::vector<OpenLoss> open_;
  std::size_t dropped_ = 0;
};

}  // namespace holdfast
