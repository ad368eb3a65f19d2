#include "report/event_log.h"

#include "core/base/error.h"
#include "core/storage/file_names.h"

namespace holdfast {
namespace {

constexpr std::size_t kMostUnwrittenBytes = std::size_t{1} << 20U;

}  // namespace

void EventLog::say(std::string_view line) {
  console_.say(line);
  context_.log(line);
}

void EventLog::warn(const std::string& line) {
  console_.complain("warning: " + line);
  context_.log("warning: " + line);
  note("warning", {{"message", line}});
  observer_->on_incident({.time = clock_(), .text = "warning: " + line});
}

void EventLog::note(std::string_view event, const EventFields& fields) {
  if (unwritten_.size() < kMostUnwrittenBytes) unwritten_ += event_line(clock_(), event, fields);
}

void EventLog::note(std::string_view event, ReplicaName name, EventFields fields) {
  fields.insert(fields.begin(), {{"role", std::string(to_string(name.role))},
                                 {"index", std::uint64_t{name.index}}});
  note(event, fields);
}

void EventLog::note_evaluation(Step step, std::uint64_t examples, const Scores& scores) {
  EventFields fields{{"step", step}, {"examples", examples}};
  fields.insert(fields.end(), scores.begin(), scores.end());
  note("evaluation", fields);
}

void EventLog::note_evaluation(Step step, std::uint64_t examples, const Scores& scores,
                               std::span<const EvalImage> eval_images) {
  note_evaluation(step, examples, scores);
  observer_->on_evaluation({.step = step, .eval = scores}, eval_images);
}

void EventLog::flush() {
  if (is_writing_ || unwritten_.empty()) return;
  is_writing_ = true;
  context_.runtime.run(
      Background::small_io,
      [&store = context_.store, lines = take_unwritten()] { store.append(kEventsFile, lines); },
      [this](const std::exception_ptr& error) {
        is_writing_ = false;
        if (error) context_.log(message_of(error));
      });
}

}  // namespace holdfast
