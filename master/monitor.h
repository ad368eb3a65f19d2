#pragma once

#include <deque>
#include <optional>
#include <string>

#include "fault/planner.h"
#include "master/activity.h"
#include "master/plotter.h"
#include "report/cadence.h"
#include "report/meter.h"
#include "report/status.h"

namespace holdfast {

/// Shows how the job is doing, on the console, in control/status.json and to the JobObserver, and
/// notices when the job stalls.
class Monitor {
 public:
  /// `train_examples` is 0 if it is not known. `url` is the live page's.
  Monitor(Context& context, EventLog& event_log, RecordWriter& record_writer,
          const Membership& membership, const Planner& planner, const Checkpointer& checkpointer,
          std::uint64_t train_examples, std::string url);

  /// Takes in a worker's latest report.
  void hear(const Replica& worker) {
    profiler_.hear(worker.identity, worker.work.spent, context_.now());
  }
  /// Notes how far training has come. Cheap enough for every report.
  void observe(const Overview& overview);
  void set_backlog(Backlog backlog) { status_.backlog = std::move(backlog); }
  /// Writes and draws what is due. `activity` is what the job does if it is not training, and
  /// `aside` what it does beside that.
  void show(const Overview& overview, const Activity& activity,
            const std::optional<Activity>& aside);

  /// `holdfast stop` has been run.
  bool is_asked_to_stop() const { return is_asked_to_stop_; }
  /// The failure's message, once nothing has moved for `cluster.wait_seconds`.
  std::optional<std::string> stall() const;
  /// The mean over this run, pauses included.
  double examples_per_second() const;
  const Status& status() const { return status_; }
  /// Ends the curves, and returns the last status, with the step times of the whole run.
  Status sum_up();

 private:
  void note_activity(const Activity& activity);
  void update_status(const Overview& overview, const Activity& activity);
  void list_replicas();
  ReplicaState state_of(const Replica& replica, std::uint32_t slices) const;
  double fraction_done(const Progress& progress) const;
  std::string caption() const;
  void write_status();
  void report_stall();
  Duration still_for() const { return membership_.awake_for() - moved_at_; }

  Context& context_;
  EventLog& events_;
  RecordWriter& record_writer_;
  const Membership& membership_;
  const Planner& planner_;
  const Checkpointer& checkpointer_;
  std::uint64_t train_examples_;

  Meter meter_;
  Profiler profiler_;
  Plotter plotter_;
  Status status_;
  std::optional<Milestone> latest_;
  /// The activities seen since the last step.
  std::deque<Activity::ProgressMark> recent_activities_;
  /// `status_` last showed the job as training: not waiting, and at no other activity.
  bool is_training_ = false;
  /// When the job last moved, on the clock of `awake_for`.
  Duration moved_at_{};
  Cadence lines_;
  std::string last_line_;
  Instant write_due_;
  Revision written_under_ = Revision::none;
  /// What the job was doing when the stall under way was reported.
  std::optional<std::string> stalled_while_;
  bool is_writing_ = false;
  bool is_asked_to_stop_ = false;
};

}  // namespace holdfast
