#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "master/activity.h"
#include "master/segment_watcher.h"

namespace holdfast {

/// Puts segments on the record's list, one at a time as training comes to them, and finds the files
/// of those that an earlier run has listed.
class SegmentLister {
 public:
  /// `on_change` is called when there is news of the folder.
  SegmentLister(Context& context, EventLog& event_log, RecordWriter& record_writer,
                std::shared_ptr<SegmentSource> source, std::function<void()> on_change)
      : context_(context),
        events_(event_log),
        record_writer_(record_writer),
        watcher_(context, event_log, record_writer, std::move(source), std::move(on_change)) {}

  /// Works towards a listing for segment `number`, which is on the list or the next to be. If a
  /// checkpoint is halfway through it, `start` is the step at which it began.
  void advance(std::uint64_t number, std::optional<Step> start);
  /// In place of `advance`, while it is not known which segment is needed.
  void watch() { watcher_.advance(); }
  bool has_listing(std::uint64_t number) const {
    return list().first <= number && number < list().end() && !list().at(number).listing.empty();
  }
  /// The listing is on disk too.
  bool is_ready(std::uint64_t number) const;
  /// What it is waiting for, unless it is ready.
  Activity activity() const;
  const ArrivalQueue& queue() const { return watcher_.queue(); }
  /// Set once the data has proved to be wrong.
  const std::string& failure() const { return failure_; }

 private:
  /// An arrival whose data is wrong. It may yet be finished, mended or removed.
  struct BadArrival {
    Arrival arrival;
    std::string problem;
    Instant since;
  };

  const SegmentList& list() const { return record_writer_.record().segments; }

  /// The arrival that should be looked at for this segment, if there is one yet.
  std::optional<Arrival> candidate(std::uint64_t number, std::optional<Step> start);
  void conclude(SegmentWatcher::Finding finding, std::uint64_t number, std::optional<Step> start);
  /// For a listed segment whose files are not what they were.
  void give_up(std::uint64_t number, std::optional<Step> start, std::string_view what);
  void pass_on(const std::vector<std::string>& warnings);

  Context& context_;
  EventLog& events_;
  RecordWriter& record_writer_;
  SegmentWatcher watcher_;
  RecordWriter::Entry entry_ = RecordWriter::Entry::none;
  /// The path that is being looked at; empty if none.
  std::string inspected_;
  /// The last arrival that was found open for writing.
  std::optional<Arrival> unfinished_;
  std::optional<BadArrival> bad_;
  Instant warn_after_;
  std::string failure_;
};

}  // namespace holdfast
