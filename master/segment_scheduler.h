#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "fault/checkpointer.h"
#include "fault/overview.h"
#include "master/eval_run.h"
#include "master/segment_lister.h"
#include "report/status.h"

namespace holdfast {

/// Leads a job with `data.follow` through its segments: each is listed, scored by the checkpoint
/// before it, trained on as one epoch, and saved.
///
/// Training goes no further than the end of the segment that the newest checkpoint is in. So that
/// checkpoint always tells which segment is next, whatever has been lost.
class SegmentScheduler {
 public:
  /// `on_change` is called when there is news of the folder.
  SegmentScheduler(Context& context, EventLog& event_log, RecordWriter& record_writer,
                   const Membership& membership, Checkpointer& checkpointer,
                   std::shared_ptr<SegmentSource> source, std::function<void()> on_change);

  /// Once the job `is_ending`, no segment is begun or gone on with.
  void advance(const Overview& overview, bool is_ending);
  /// Records and announces the segments that the newest checkpoint has passed. `advance` does too.
  void note_checkpoints();

  /// What may be trained on for now, and so how far training may go.
  const std::optional<Segment>& segment() const { return segment_; }
  Limit limit() const { return {.epochs = segment_ ? number_ + 1 : number_}; }
  /// Whether this is the last checkpoint between two segments, which is the one to go back to.
  bool pins(Step step) const { return step == start_of(list().passed); }

  /// What the job does while training stands still at the limit.
  Activity activity() const;
  Backlog backlog() const;
  /// Set if the data is wrong.
  const std::string& failure() const { return failure_.empty() ? lister_.failure() : failure_; }

 private:
  const SegmentList& list() const { return record_writer_.record().segments; }
  /// The step at which the segment begins; 0 if no checkpoint of that is kept.
  Step start_of(std::uint64_t number) const;
  Segment listed(std::uint64_t number) const;
  void save_end_of_segment(const Overview& overview);
  /// True once the segment has been scored, or cannot be.
  bool score(const Overview& overview);
  void announce(const EvalRun::Outcome& outcome);

  Context& context_;
  EventLog& events_;
  RecordWriter& record_writer_;
  const Membership& membership_;
  Checkpointer& checkpointer_;
  SegmentLister lister_;

  /// The segment that is being trained on, or is next.
  std::uint64_t number_ = 0;
  std::optional<Segment> segment_;
  /// The epoch that the servers were last seen in, and on which timeline.
  std::optional<std::uint64_t> epoch_;
  Timeline timeline_ = Timeline::none;

  std::optional<EvalRun> run_;
  /// The checkpoint at the segment's end.
  std::optional<Checkpointer::Demand> awaited_;
  Step saved_again_ = 0;
  std::string failure_;
};

}  // namespace holdfast
