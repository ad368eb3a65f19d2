#pragma once

#include <map>
#include <optional>

#include "fault/membership.h"
#include "report/event_log.h"

namespace holdfast {

/// Lets processes into the job, or tells them why not. They have all proved that they have the
/// job's key.
class Admission {
 public:
  Admission(Context& context, EventLog& event_log, Membership& membership)
      : context_(context), events_(event_log), membership_(membership) {}

  /// Closes the link unless it returns true.
  bool admit(LinkId link, const Hello& hello);

 private:
  struct Duplicate {
    Incarnation incarnation = Incarnation::none;
    Instant since;
  };

  void refuse_duplicate(const Identity& identity);
  void compare_processor(const Identity& identity);

  Context& context_;
  EventLog& events_;
  Membership& membership_;
  /// The last process to ask for each name while it was taken.
  std::map<ReplicaName, Duplicate> duplicates_;
  /// The first worker or server to call, whose processor the others are compared with.
  std::optional<Identity> first_worker_or_server_;
  /// The first worker to call, whose GPU the other workers' are compared with.
  std::optional<Identity> first_worker_;
  bool has_warned_of_processors_ = false;
};

}  // namespace holdfast
