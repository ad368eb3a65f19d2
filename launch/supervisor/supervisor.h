#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/protocol/master_link.h"
#include "launch/supervisor/processes.h"
#include "report/cadence.h"
#include "report/console.h"
#include "report/result.h"

namespace holdfast {

struct SupervisorOptions {
  /// A supervisor that has the master among these is the chief.
  std::vector<ReplicaName> replicas;
  /// A result.json with this text is an earlier run's, and does not end this one.
  std::optional<std::string> stale_result;
  /// The launcher did not say where the master is, so it may come back anywhere.
  bool follows_contact = false;
  /// mpirun kills every rank when one exits with a status, so a rank that is told to go does so
  /// silently, with 0.
  bool leaves_status_to_chief = false;
  /// If set, it is called in the background every `check_every`. It throws DirectoryLost to end the
  /// job.
  std::function<void()> check_directory;
  Duration check_every{};
};

/// What a launcher starts: it keeps its replicas alive, tells the master how they died, and exits
/// with the job's status. It does no other work, so there is little that could kill it.
class Supervisor final : public Actor {
 public:
  /// `processes` and `console` must outlive the supervisor.
  Supervisor(Context& context, Processes& processes, Console& console, SupervisorOptions options);

  void on_wrong_key(LinkId link) override { wrong_key_link_ = link; }
  void on_other_build(LinkId link) override { wrong_key_link_ = other_build_link_ = link; }
  void on_close(LinkId link, std::string_view why) override;
  void on_tick() override;
  void on_exit(const Exit& exit);
  /// SIGTERM or SIGINT. A second SIGINT does not wait for a checkpoint.
  void on_stop_signal(int signal);
  /// SIGUSR1.
  void on_save_signal();

  /// Why the supervisor exited.
  const std::string& last_line() const { return end_->line; }
  /// The supervisor exited for a signal, or was told to by another supervisor's master, and so has
  /// no cause of its own to give.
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
  };

  void on_message(LinkId link, Message message, Payload payload) override;
  void retire(ReplicaName name);
  void kill(Child& child, std::string cause);
  void start_children();
  void record_death(Child& child, std::string cause);
  void count_master_crash(const std::string& cause);

  void watch_directory();
  /// If `error` is a DirectoryLost, ends this part of the job and returns true.
  bool has_lost_directory(const std::exception_ptr& error);
  void on_master_silent();
  void look_in_directory();
  void follow(const Address& master);

  void end_as_told(const End& order, Duration grace);
  void end(End end, Duration grace);
  void exit_when_alone();
  Child* master_child();

  Processes& processes_;
  Console& console_;
  SupervisorOptions options_;
  std::vector<Child> children_;
  MasterLink master_;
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
};

}  // namespace holdfast
