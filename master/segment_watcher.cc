#include "master/segment_watcher.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"

namespace holdfast {
namespace {

/// The pause after a scan, in units of the time that it took: while files come, and while none do.
constexpr int kBusyPause = 3;
constexpr int kIdlePause = 500;
constexpr Duration kShortestIdlePause = std::chrono::seconds(1);

}  // namespace

SegmentWatcher::SegmentWatcher(Context& context, EventLog& event_log, RecordWriter& record_writer,
                               std::shared_ptr<SegmentSource> source,
                               std::function<void()> on_change)
    : context_(context),
      events_(event_log),
      record_writer_(record_writer),
      source_(std::move(source)),
      on_change_(std::move(on_change)),
      queue_(from_seconds(context.config.job.data.settle_seconds),
             record_writer.record().segments.began) {}

void SegmentWatcher::advance() {
  const Instant began = context_.now();
  if (called_ || began < poll_due_) return;
  auto scan = std::make_shared<std::optional<FolderScan>>();
  call(
      [scan, must_scan = began >= scan_due_ || queue_.is_settling()](SegmentSource& source) {
        if (must_scan || source.may_have_changed()) *scan = source.scan();
      },
      [this, scan, began] {
        const Instant now = context_.now();
        const Duration took = now - began;
        poll_due_ = now + std::max(source_->poll_interval() - (kTick / 2), kBusyPause * took);
        if (!*scan) return;
        // A file that is open is asked about again, though closing it changes nothing that shows.
        scan_due_ = now + std::clamp(kIdlePause * took, kShortestIdlePause,
                                     std::max(kShortestIdlePause, context_.config.timeout()));
        take_in(std::move(**scan));
        std::vector<Arrival> fresh;
        std::ranges::copy_if(folder_->arrivals, std::back_inserter(fresh),
                             [&](const Arrival& arrival) {
                               return record_writer_.record().segments.is_new(arrival);
                             });
        queue_.see(std::move(fresh), began, now);
        on_change_();
      });
}

void SegmentWatcher::take_in(FolderScan scan) {
  const SegmentList::Review review = record_writer_.record().segments.review(scan.arrivals);
  for (const auto& [id, taken] : review.updates) record_writer_.change().segments.taken[id] = taken;
  if (const std::size_t count = review.changed.size(); count > 0) {
    events_.warn(printable(fmt::format(
        "{}{} changed after it was trained on, and is not read again; new rows need a new name, "
        "and a writer that pauses needs a longer data.settle_seconds",
        review.changed.front(),
        count > 1 ? fmt::format(", like {} more, has", with_commas(count - 1)) : " has")));
  }
  folder_ = std::move(scan);
}

void SegmentWatcher::inspect(const Arrival& arrival) {
  if (called_) return;
  auto finding = std::make_shared<Finding>(Finding{.arrival = arrival});
  call(
      [finding](SegmentSource& source) {
        try {
          finding->inspection = source.inspect(finding->arrival);
        } catch (const InputError& error) {
          finding->bad_input = error.what();
        }
      },
      [this, finding] {
        finding_ = std::move(*finding);
        on_change_();
      });
}

void SegmentWatcher::call(std::function<void(SegmentSource&)> work, std::function<void()> done) {
  // After a failure the source gets a rest.
  if (!error_.empty() && context_.now() < poll_due_) return;
  called_ = context_.now();
  context_.runtime.run(
      Background::exchange, [source = source_, work = std::move(work)] { work(*source); },
      [this, done = std::move(done)](const std::exception_ptr& error) {
        called_.reset();
        const std::string before = std::exchange(error_, error ? message_of(error) : "");
        if (!error) return done();
        if (before.empty()) events_.warn(error_ + "; trying again");
        scan_due_ = poll_due_ = context_.now() + kShortestIdlePause;
      });
}

std::string SegmentWatcher::trouble() const {
  const bool hangs = called_ && context_.now() - *called_ > context_.config.timeout();
  return error_.empty() && hangs ? "it does not answer" : error_;
}

}  // namespace holdfast
