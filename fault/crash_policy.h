#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fault/planner.h"

namespace holdfast {

/// Decides on the deaths that supervisors report: most need only the restart that they have had,
/// some retire the replica, and some end the job.
class CrashPolicy {
 public:
  CrashPolicy(Context& context, EventLog& event_log, RecordWriter& record_writer,
              Membership& membership, Planner& planner)
      : context_(context),
        events_(event_log),
        record_writer_(record_writer),
        membership_(membership),
        planner_(planner) {}

  /// Call before the planner has reacted, while the plan still shows what the replica held.
  void on_loss(const ReplicaFailure& loss);
  /// A supervisor repeats each death until it has been told that it is on record.
  void on_death(const Death& death, const KnownSupervisor& supervisor);
  /// Returns why the job has failed, if it has.
  std::optional<std::string> advance(const Overview& overview);
  /// Retires a worker that cannot read what the others can. Returns the first data error once no
  /// worker is left to try.
  std::optional<std::string> check_data_errors(const Overview& overview);

 private:
  struct ReportedDeath {
    Death death;
    Incarnation supervisor = Incarnation::none;
    std::string description;
    /// The record's entry for the decision; nothing until that is made.
    std::optional<RecordWriter::Entry> decided;
  };

  struct DataError {
    Identity worker;
    std::string text;
    Step step = 0;
    Instant made;
  };

  void retire(ReplicaName name, Incarnation supervisor, const std::string& cause);
  std::optional<std::string> decide(ReportedDeath& reported, Step reached);
  void send_to_supervisor(Incarnation supervisor, const auto& message);

  Context& context_;
  EventLog& events_;
  RecordWriter& record_writer_;
  Membership& membership_;
  Planner& planner_;
  std::map<Incarnation, ReportedDeath> deaths_;
  /// Oldest first.
  std::vector<DataError> data_errors_;
  /// For each replica, the last process that was lost at work, with the plan that it worked under.
  std::map<ReplicaName, ReplicaFailure> at_work_;
  /// Work given out up to this plan has been blamed for a crash already.
  Revision blamed_ = Revision::none;
};

}  // namespace holdfast
