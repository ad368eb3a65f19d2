#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/protocol/master_link.h"
#include "launch/supervisor/election.h"
#include "launch/supervisor/processes.h"
#include "report/cadence.h"
#include "report/console.h"
#include "report/result.h"

namespace holdfast {

struct SupervisorOptions {
  /// The launcher's, without the master and its evaluator, which go with the lease.
  std::vector<ReplicaName> replicas;
  /// The supervisor as a holder of leases. It has a term if the supervisor has begun `run`.
  Lease lease;
  RunInfo run;
  /// The host has checked the evaluation data.
  bool can_evaluate = false;
  /// A result.json with this text is an earlier run's, and does not end this one.
  std::optional<std::string> stale_result;
  /// mpirun kills every rank when one exits with a status, so a rank that is told to go does so
  /// silently, with 0.
  bool leaves_status_to_chief = false;
  /// If set, it is called in the background every `check_every`. It throws DirectoryLost to end the
  /// job.
  std::function<void()> check_directory;
  Duration check_every{};
  /// Set if the key is exchanged. It is called in the background by the leader, and by any
  /// supervisor that misses its master.
  std::function<void()> answer_key_requests;
};

/// What a launcher starts: it keeps its replicas alive, tells the master how they died, runs
/// the master while it holds the lease, and exits with the job's status. It does no other work, so
/// there is little that could kill it.
class Supervisor final : public Actor {
 public:
  /// The arguments must outlive the supervisor, and `leases` its runtime.
  Supervisor(Context& context, LeaseStore& leases, Processes& processes, Console& console,
             SupervisorOptions options);

  void on_wrong_key(LinkId link) override { wrong_key_link_ = link; }
  void on_other_build(LinkId link) override { wrong_key_link_ = other_build_link_ = link; }
  void on_close(LinkId link, std::string_view why) override;
  void on_tick() override;
  void on_exit(const Exit& exit);
  /// SIGTERM or SIGINT. A second SIGINT does not wait for a checkpoint.
  void on_stop_signal(int signal);
  /// SIGUSR1.
  void on_save_signal();

  /// How the supervisor has exited.
  const End& last_word() const { return *end_; }
  /// If it held the lease when it exited: what that should say from now on.
  std::optional<Lease> lease_to_leave() const;
  /// The supervisor exited for a signal, or was told to while another answers for the job, and so
  /// has no cause of its own to give.
  bool was_dismissed() const { return report_.stop_signal != 0 || was_told_to_end_; }

 private:
  struct Child {
    ReplicaName name;
    /// None between a death and the restart.
    Incarnation incarnation = Incarnation::none;
    Instant started;
    Instant start_at;
    std::uint32_t short_lives = 0;
    /// Why this supervisor killed the child.
    std::string killed_for;
    /// It is the master or its evaluator.
    bool needs_lease = false;
  };

  void on_message(LinkId link, Message message, Payload payload) override;
  void retire(ReplicaName name);
  void kill(Child& child, std::string cause);
  void start_children();
  void record_death(Child& child, std::string cause);
  void count_master_crash(const std::string& cause);

  void lead(const RunInfo& run);
  void on_elected(const Lease& before, const RunInfo& run);
  void on_deposed(const Lease& later);
  void on_lease(const Lease& lease, Instant asked);
  bool is_chief() const { return context_.config.hello.identity.is_chief; }
  /// Whether to pass on a result that no master has told it of.
  bool answers() const { return is_chief() || election_.leads(); }

  void watch_directory();
  /// If `error` is a DirectoryLost, ends this part of the job and returns true.
  bool has_lost_directory(const std::exception_ptr& error);
  void on_master_silent();
  void kill_if_stuck(Child& master, bool awaits_bucket);
  /// How to end when the master's address keeps refusing this supervisor's key or build.
  End refusal_by(const std::string& master) const;
  void look_in_directory();

  void end_as_told(const End& order, Duration grace);
  void end(End end, Duration grace);
  void exit_when_alone();
  Child* master_child();

  Processes& processes_;
  Console& console_;
  SupervisorOptions options_;
  std::vector<Child> children_;
  MasterLink master_;
  Election election_;
  SupervisorReport report_;

  Step step_ = 0;
  /// The master's crashes since training last moved, and the first of them.
  std::uint32_t master_crashes_ = 0;
  std::string first_master_crash_;

  bool is_checking_ = false;
  Instant next_check_;
  bool is_looking_ = false;
  Instant next_look_;
  Cadence lines_;
  /// The link that last closed, if the master's address refused the key or the build on it.
  LinkId wrong_key_link_ = LinkId::none;
  /// The last link on which it refused the build.
  LinkId other_build_link_ = LinkId::none;
  /// How long the master had been silent when its address began to refuse the key.
  Duration wrong_key_from_{};
  std::optional<End> end_;
  Instant exit_by_;
  bool is_writing_result_ = false;
  bool was_told_to_end_ = false;
  /// It won the lease after it had begun to exit.
  bool was_elected_too_late_ = false;
};

}  // namespace holdfast
