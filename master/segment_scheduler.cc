#include "master/segment_scheduler.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/base/text.h"

namespace holdfast {
namespace {

constexpr Duration kSaveAgainAfter = std::chrono::seconds(2);

int fitness_to_score(const Replica& replica) {
  if (replica.name().role == Role::ps || !replica.work.ready) return 0;
  return replica.quarantined_at ? 1 : 2;
}

}  // namespace

SegmentScheduler::SegmentScheduler(Context& context, EventLog& event_log,
                                   RecordWriter& record_writer, const Membership& membership,
                                   Checkpointer& checkpointer,
                                   std::shared_ptr<SegmentSource> source,
                                   std::function<void()> on_change)
    : context_(context),
      events_(event_log),
      record_writer_(record_writer),
      membership_(membership),
      checkpointer_(checkpointer),
      lister_(context, event_log, record_writer, std::move(source), std::move(on_change)) {}

void SegmentScheduler::advance(const Overview& overview, bool is_ending) {
  note_checkpoints();
  if (std::exchange(timeline_, overview.timeline) != overview.timeline) epoch_.reset();
  if (overview.is_whole) epoch_ = overview.last->progress->epoch;
  // A deposed master may have published a checkpoint that this timeline has yet to reach.
  const Step saved = checkpointer_.newest();
  const std::uint64_t number =
      std::min(checkpointer_.epochs_at(saved), epoch_.value_or(list().passed));
  if (std::exchange(number_, number) != number || (run_ && run_->checkpoint() != saved)) {
    segment_.reset();
    run_.reset();
  }
  if (is_ending || is_finished(saved, number_, context_.config.job.train)) {
    run_.reset();
    return segment_.reset();
  }
  save_end_of_segment(overview);
  const bool is_covered = list().first <= number_ && number_ <= list().end();
  const bool is_at_start =
      number_ == list().passed && (saved == 0 || checkpointer_.ends_epoch(saved));
  // The servers may have passed the segment, whose files are then no longer needed.
  if (epoch_ != number_) {
    lister_.watch();
  } else if (is_covered) {
    lister_.advance(number_, is_at_start ? std::nullopt : std::optional(start_of(number_)));
  } else {
    failure_ = fmt::format(
        "the list of segments does not cover the checkpoint of step {}; the same command resumes "
        "from that checkpoint's own list",
        saved);
  }
  if (segment_ || !lister_.has_listing(number_)) return;
  if ((!is_at_start || score(overview)) && lister_.is_ready(number_)) segment_ = listed(number_);
}

void SegmentScheduler::note_checkpoints() {
  const Step saved = checkpointer_.newest();
  const std::uint64_t passed = checkpointer_.epochs_at(saved);
  if (passed == list().passed) return;
  SegmentList& segments = record_writer_.change().segments;
  for (std::uint64_t number = std::max(segments.passed, segments.first);
       number < std::min(passed, segments.end()); ++number) {
    events_.note(
        "segment_saved",
        {{"segment", number + 1}, {"name", segments.at(number).arrival.path}, {"step", saved}});
  }
  segments.passed = passed;
  // The last one that was passed stays, for people to see.
  if (saved > 0 && passed > 0)
    segments.trim(
        std::min(checkpointer_.epochs_at(*checkpointer_.published().begin()), passed - 1));
}

Step SegmentScheduler::start_of(std::uint64_t number) const {
  for (const Step step : checkpointer_.published()) {
    if (checkpointer_.ends_epoch(step) && checkpointer_.epochs_at(step) == number) return step;
  }
  return 0;
}

Segment SegmentScheduler::listed(std::uint64_t number) const {
  const ListedSegment& segment = list().at(number);
  return {.number = number, .name = segment.arrival.path, .listing = segment.listing};
}

void SegmentScheduler::save_end_of_segment(const Overview& overview) {
  if (!overview.is_whole || overview.last->progress->epoch <= number_) return awaited_.reset();
  if (awaited_ && !checkpointer_.is_met(*awaited_)) return;
  if (awaited_ && checkpointer_.has_failed()) {
    if (context_.now() - awaited_->made < kSaveAgainAfter) return;
    checkpointer_.save_again(overview.step(), "the next segment waits for a checkpoint");
  }
  awaited_ = checkpointer_.demand();
}

bool SegmentScheduler::score(const Overview& overview) {
  if (list().at(number_).is_scored) return true;
  const Step step = checkpointer_.newest();
  // The rows come from the servers, so they should have loaded them.
  if (!run_ && !overview.is_whole) return false;
  if (!run_) run_ = EvalRun::of_segment(context_, membership_, step, listed(number_));
  const std::optional<EvalRun::Outcome> outcome = run_->advance(fitness_to_score);
  if (!outcome) return false;
  run_.reset();
  if (outcome->found_damage && step > 0 && overview.is_whole && overview.step() == step &&
      std::exchange(saved_again_, step) != step) {
    checkpointer_.save_again(step, outcome->error);
    return false;
  }
  if (outcome->found_damage) checkpointer_.distrust(step);
  record_writer_.change().segments.at(number_).is_scored = true;
  announce(*outcome);
  return true;
}

void SegmentScheduler::announce(const EvalRun::Outcome& outcome) {
  const std::string& path = list().at(number_).arrival.path;
  const std::string name = printable(fmt::format("segment {} ({})", number_ + 1, path));
  if (!outcome.error.empty()) return events_.warn(name + " was not scored: " + outcome.error);
  const Step step = checkpointer_.newest();
  const std::uint64_t examples = outcome.output.result.examples;
  const Scores scores = outcome.scores();
  events_.say(fmt::format("{} scores, at step {} on {}: {}", name, step,
                          counted(examples, "example"), to_string(scores)));
  EventFields fields{
      {"segment", number_ + 1}, {"name", path}, {"step", step}, {"examples", examples}};
  fields.insert(fields.end(), scores.begin(), scores.end());
  events_.note("segment", fields);
  events_.observer().on_evaluation({.step = step, .eval = scores}, {});
}

Activity SegmentScheduler::activity() const {
  if (awaited_) {
    const std::string why = checkpointer_.has_failed() ? ": " + checkpointer_.last_error() : "";
    return {{Activity::Kind::saving}, fmt::format("saving segment {}{}", number_ + 1, why)};
  }
  if (run_) {
    Activity scoring = run_->activity();
    scoring.text = fmt::format("segment {}: {}", number_ + 1, scoring.text);
    return scoring;
  }
  return segment_ || !epoch_ || lister_.is_ready(number_) ? Activity{} : lister_.activity();
}

Backlog SegmentScheduler::backlog() const {
  const SegmentList& segments = list();
  const auto is_open = [&](std::uint64_t number) {
    return segments.first <= number && number < segments.end();
  };
  Backlog backlog{.segments = lister_.queue().size() +
                              (segments.end() - std::min(segments.passed, segments.end()))};
  const std::optional<double> oldest = is_open(segments.passed)
                                           ? segments.at(segments.passed).arrival.time
                                           : lister_.queue().earliest();
  const double now = events_.unix_time();
  if (oldest) backlog.seconds = std::max(now - std::max(*oldest, segments.began), 0.0);
  if (segments.passed > 0 && is_open(segments.passed - 1))
    backlog.last_saved = segments.at(segments.passed - 1).arrival.path;
  return backlog;
}

}  // namespace holdfast
