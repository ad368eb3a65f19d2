#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "fault/admission.h"
#include "fault/crash_policy.h"
#include "fault/departures.h"
#include "fault/quorum.h"
#include "fault/rate_limiter.h"
#include "fault/recovery_reporter.h"
#include "fault/straggler_policy.h"
#include "master/job_finisher.h"
#include "master/monitor.h"
#include "master/result_writer.h"
#include "master/segment_scheduler.h"

namespace holdfast {

/// What a master needs beyond its ProcessConfig.
struct MasterOptions {
  /// What goes into each checkpoint.
  Recipe recipe;
  std::unique_ptr<Topology> topology;
  /// 0 if it is not known.
  std::uint64_t train_examples = 0;
  ReplicaCounts replica_counts;
  /// Seconds since 1970.
  std::function<double()> clock;
  std::shared_ptr<JobObserver> observer = std::make_shared<JobObserver>();
  /// The address of the live page; empty if there is none.
  std::string url;
  /// For a job with `data.follow`.
  std::shared_ptr<SegmentSource> segments;
};

/// The master: it owns membership, gives out shards and lanes, orders checkpoints, and ends the
/// job. It is not on a step's path.
///
/// Messages only update what it knows. Every decision is then made in `reconcile`, from that
/// knowledge and the record, so a restarted master carries on by the same code.
class Master final : public Actor {
 public:
  /// Reads the record and lists the checkpoints, and throws Error if it cannot. `console` must
  /// outlive it.
  Master(Context& context, Console& console, MasterOptions options);

  void on_close(LinkId link, std::string_view why) override;
  void on_tick() override;
  /// SIGUSR1.
  void on_save_signal() { checkpointer_.demand(); }

 private:
  struct Stop {
    Result result;
    Checkpointer::Demand checkpoint;
  };

  void on_message(LinkId link, Message message, Payload payload) override;
  void greet(LinkId link, const Hello& hello);
  /// Returns true if the report may call for a decision before the next tick.
  bool hear(Replica& replica, const WorkerReport& report);
  bool hear(KnownSupervisor& supervisor, const SupervisorReport& report);
  void hear(Replica& replica, const ServerReport& report);

  Heartbeat heartbeat() const;
  /// Gives up and quarantines the replicas that deserve it.
  void review_replicas();
  /// The master's own supervisor has left or is frozen, and another can take over.
  bool is_orphaned() const;
  /// No supervisor would be left to lead.
  void stop_if_everyone_leaves();
  /// Does nothing for 0.
  void stop_for_signal(std::int32_t signal);

  Overview overview() const;
  /// Decides now, or in a large cluster perhaps at the next tick.
  void reconcile_soon();
  void reconcile();
  void handle_losses(const Overview& overview);
  /// How far training may go for now.
  Limit limit() const;
  void send_decisions(const Overview& overview);
  std::optional<Result> find_failure(const Overview& overview);
  /// The finished result, with `trouble` as a warning, if the export is written. Nothing that goes
  /// wrong after that fails the job.
  std::optional<Result> settle_for_export(const std::string& trouble);
  void watch_clock();
  double seconds_run() const { return to_seconds(context_.now() - run_began_); }
  /// The time that `train.max_seconds` leaves for ending has passed too.
  bool is_in_overtime() const;
  Activity activity(const Overview& overview) const;
  void begin_to_stop(int exit_status, std::string reason);
  void end(Result result);
  void send_plan(const Replica& replica);
  /// Sends the save order, if `replica` is one that writes checkpoints.
  void order_save(const Replica& replica);

  std::unique_ptr<Topology> topology_;
  EventLog events_;
  RecordWriter record_writer_;
  Membership membership_;
  Quorum quorum_;
  Admission admission_;
  Checkpointer checkpointer_;
  Planner planner_;
  StragglerPolicy straggler_policy_;
  RecoveryReporter recoveries_;
  CrashPolicy crash_policy_;
  Departures departures_;
  EvalScheduler eval_scheduler_;
  /// Nothing unless the job follows its data.
  std::optional<SegmentScheduler> segment_scheduler_;
  JobFinisher finisher_;
  Monitor monitor_;

  /// An earlier master ended the job.
  bool is_late_ = false;
  bool has_heard_own_supervisor_ = false;
  /// The job is stopping because a server has no room for more rows.
  bool is_full_ = false;
  std::optional<Stop> stop_;
  std::optional<ResultWriter> result_writer_;
  /// When the run began, on the runtime's clock, so that a suspension uses none of its time.
  Instant run_began_ =
      context_.now() - from_seconds(events_.unix_time() - record_writer_.record().started);
  Instant next_heartbeat_;
  /// Paces decisions between ticks, so that they take about a hundredth of a core at most.
  RateLimiter reconcile_limiter_{std::chrono::microseconds(50), 1000};
};

}  // namespace holdfast
