#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/protocol/actor.h"
#include "report/console.h"
#include "report/event.h"
#include "report/job_observer.h"
#include "report/result.h"

namespace holdfast {

/// Reports what happens: to the console, the master's log, events.jsonl and the JobObserver.
class EventLog {
 public:
  /// `console` must outlive the log. `clock` gives seconds since 1970.
  EventLog(Context& context, Console& console, std::function<double()> clock,
           std::shared_ptr<JobObserver> observer)
      : context_(context),
        console_(console),
        clock_(std::move(clock)),
        observer_(std::move(observer)) {}

  void say(std::string_view line);
  void warn(const std::string& line);
  /// Events that a full disk cannot take are dropped: the job matters more than its history.
  void note(std::string_view event, const EventFields& fields);
  /// An event about one replica.
  void note(std::string_view event, ReplicaName name, EventFields fields);
  /// Notes the event without telling the observer, for a step that the curves have passed.
  void note_evaluation(Step step, std::uint64_t examples, const Scores& scores);
  void note_evaluation(Step step, std::uint64_t examples, const Scores& scores,
                       std::span<const EvalImage> eval_images);

  /// Starts to write the events noted so far, unless a write is under way.
  void flush();
  /// The lines not yet handed to the disk, for a caller who will write them itself.
  std::string take_unwritten() { return std::exchange(unwritten_, {}); }

  Console& console() { return console_; }
  JobObserver& observer() { return *observer_; }
  double unix_time() const { return clock_(); }

 private:
  Context& context_;
  Console& console_;
  std::function<double()> clock_;
  std::shared_ptr<JobObserver> observer_;
  std::string unwritten_;
  bool is_writing_ = false;
};

}  // namespace holdfast
