#pragma once

#include <optional>
#include <set>

#include "fault/membership.h"
#include "report/event_log.h"
#include "report/result.h"
#include "report/status.h"

namespace holdfast {

/// Ends the job: writes result.json, then tells everyone, and exits. A process that misses the
/// message reads the file. A master that finds itself deposed tells nobody.
class ResultWriter {
 public:
  /// Starts to write. An unfinished job's result gets the totals of `checkpoint`.
  ResultWriter(Context& context, EventLog& event_log, Membership& membership, std::string record,
               Result result, Status status, Step checkpoint);

  /// Tells the processes that have not been told, and exits when all have hung up or have had their
  /// time.
  void advance();

 private:
  End end_for(const Identity& identity) const;

  Context& context_;
  Membership& membership_;
  Result result_;
  /// Without its chief, the master's supervisor answers for the job.
  bool has_chief_;
  std::optional<Instant> written_at_;
  std::set<LinkId> notified_;
};

/// How a supervisor ends for this result. Only the one that answers for the job passes a failure
/// on: platforms fail a job on any replica's status, and the cause should be found in one place.
End end_of_job(const Result& result, bool answers);

/// Sets all that `result` counts of the training.
void take_totals(const Progress& progress, const ModelDescription& model, Result& result);

}  // namespace holdfast
