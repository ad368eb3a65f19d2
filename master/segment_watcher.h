#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/protocol/actor.h"
#include "core/provider/arrival_queue.h"
#include "fault/record_writer.h"
#include "report/event_log.h"

namespace holdfast {

/// Watches where segments arrive, and looks closely at one when it is asked to. The source's calls
/// run in the background, one at a time, and one that fails is tried again.
class SegmentWatcher {
 public:
  /// What has come of a close look.
  struct Finding {
    Arrival arrival;
    Inspection inspection;
    /// What is wrong with the data, if anything is.
    std::string bad_input;
  };

  /// `on_change` is called when a call of the source has brought news.
  SegmentWatcher(Context& context, EventLog& event_log, RecordWriter& record_writer,
                 std::shared_ptr<SegmentSource> source, std::function<void()> on_change);

  /// Scans the folder if that is due.
  void advance();
  /// Begins a close look, unless the source is busy. The result comes from `take_finding`.
  void inspect(const Arrival& arrival);
  std::optional<Finding> take_finding() { return std::exchange(finding_, std::nullopt); }

  /// The last scan; nothing before the first.
  const std::optional<FolderScan>& folder() const { return folder_; }
  /// What the last scan has shown that is not on the list.
  ArrivalQueue& queue() { return queue_; }
  const ArrivalQueue& queue() const { return queue_; }
  /// Why the folder cannot be watched just now; empty if it can.
  std::string trouble() const;

 private:
  /// Runs `work` with the source, and then `done` unless it has failed.
  void call(std::function<void(SegmentSource&)> work, std::function<void()> done);
  void take_in(FolderScan scan);

  Context& context_;
  EventLog& events_;
  RecordWriter& record_writer_;
  std::shared_ptr<SegmentSource> source_;
  std::function<void()> on_change_;

  std::optional<FolderScan> folder_;
  ArrivalQueue queue_;
  std::optional<Finding> finding_;
  /// When the call that is under way began.
  std::optional<Instant> called_;
  std::string error_;
  Instant poll_due_;
  /// From then on the folder is scanned even if it seems unchanged.
  Instant scan_due_;
};

}  // namespace holdfast
