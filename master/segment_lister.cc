#include "master/segment_lister.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/base/text.h"

namespace holdfast {
namespace {

/// Most warnings of one segment are true of the next too. The master's log has them all.
constexpr Duration kWarnEvery = std::chrono::minutes(10);

bool is_same_arrival(const Arrival& a, const Arrival& b) {
  return a.id == b.id && a.stamp == b.stamp;
}

}  // namespace

void SegmentLister::advance(std::uint64_t number, std::optional<Step> start) {
  std::optional<SegmentWatcher::Finding> finding = watcher_.take_finding();
  std::optional<Arrival> wanted = candidate(number, start);
  if (finding && wanted && is_same_arrival(finding->arrival, *wanted)) {
    conclude(std::move(*finding), number, start);
    wanted = candidate(number, start);
  }
  if (bad_ && !(wanted && is_same_arrival(bad_->arrival, *wanted))) bad_.reset();
  if (bad_ && context_.now() - bad_->since > context_.config.timeout()) {
    failure_ = bad_->problem + "; mend or remove that segment, and resume";
  }
  inspected_ = wanted ? wanted->path : "";
  watcher_.advance();
  if (wanted && !bad_) watcher_.inspect(*wanted);
}

bool SegmentLister::is_ready(std::uint64_t number) const {
  return has_listing(number) && record_writer_.is_durable(entry_);
}

std::optional<Arrival> SegmentLister::candidate(std::uint64_t number, std::optional<Step> start) {
  if (!watcher_.folder()) return std::nullopt;
  const std::vector<Arrival>& arrivals = watcher_.folder()->arrivals;
  while (failure_.empty() && !has_listing(number)) {
    if (number == list().end()) {
      const Arrival* next = watcher_.queue().next();
      return next != nullptr ? std::optional(*next) : std::nullopt;
    }
    const auto found = std::ranges::find(arrivals, list().at(number).arrival.id, &Arrival::id);
    if (found != arrivals.end()) return *found;
    give_up(number, start, "is gone");
  }
  return std::nullopt;
}

void SegmentLister::conclude(SegmentWatcher::Finding finding, std::uint64_t number,
                             std::optional<Step> start) {
  auto& [arrival, inspection, bad_input] = finding;
  const bool is_ready = bad_input.empty() && inspection.verdict == Inspection::Verdict::ready;
  const bool is_listed = number < list().end();
  if (is_listed && (is_ready ? inspection.digest != list().at(number).digest
                             : arrival.stamp != list().at(number).arrival.stamp)) {
    return give_up(number, start, "has changed");
  }
  if (!bad_input.empty()) {
    events_.warn(fmt::format("{}; the job fails in {} unless that segment is mended or removed",
                             bad_input, to_string(context_.config.timeout())));
    bad_ = {
        .arrival = std::move(arrival), .problem = std::move(bad_input), .since = context_.now()};
  } else if (inspection.verdict == Inspection::Verdict::still_written) {
    watcher_.queue().set_aside(
        arrival.id, context_.now() + from_seconds(context_.config.job.data.settle_seconds));
    unfinished_ = std::move(arrival);
  } else if (inspection.verdict == Inspection::Verdict::has_no_example) {
    if (is_listed) return give_up(number, start, "has changed");
    events_.say(printable(fmt::format("passed over {}, which has no example", arrival.path)));
    watcher_.queue().set_aside(arrival.id);
  } else if (!is_listed &&
             record_writer_.change().segments.take_as_renamed(arrival, inspection.digest)) {
    events_.say(printable(
        fmt::format("passed over {}, which has been trained on under another name", arrival.path)));
    watcher_.queue().remove(arrival.id);
  } else {
    pass_on(inspection.warnings);
    watcher_.queue().remove(arrival.id);
    if (unfinished_ && unfinished_->id == arrival.id) unfinished_.reset();
    const bool is_scored = is_listed && list().at(number).is_scored;
    record_writer_.change().segments.put(number, {.arrival = std::move(arrival),
                                                  .digest = inspection.digest,
                                                  .listing = std::move(inspection.listing),
                                                  .is_scored = is_scored});
    entry_ = record_writer_.latest();
  }
}

void SegmentLister::give_up(std::uint64_t number, std::optional<Step> start,
                            std::string_view what) {
  const std::string news =
      printable(fmt::format("the segment {} {}", list().at(number).arrival.path, what));
  if (start) {
    failure_ = fmt::format(
        "{}, and the newest checkpoint is halfway through it; restore it, or go back to before it "
        "with --from-step {}",
        news, *start);
    return;
  }
  events_.warn(news +
               " since it was listed, and no checkpoint has any of it; the job goes on with what "
               "is there now");
  record_writer_.change().segments.drop(number);
}

void SegmentLister::pass_on(const std::vector<std::string>& warnings) {
  if (warnings.empty()) return;
  const bool is_due = context_.now() >= warn_after_;
  if (is_due) warn_after_ = context_.now() + kWarnEvery;
  for (const std::string& warning : warnings)
    is_due ? events_.warn(warning) : context_.log(warning);
}

Activity SegmentLister::activity() const {
  using Kind = Activity::Kind;
  const Activity::ProgressMark listing{.kind = Kind::listing_segment};
  const std::string where =
      printable(fmt::format("{}", fmt::join(context_.config.job.data.train.patterns, ", ")));
  if (!record_writer_.is_durable(entry_) && !record_writer_.error().empty()) {
    return {listing, "waiting for the disk: " + record_writer_.error()};
  }
  if (const std::string trouble = watcher_.trouble(); !trouble.empty()) {
    return {listing, fmt::format("waiting for {}: {}", where, trouble)};
  }
  if (!inspected_.empty()) return {listing, "checking " + printable(inspected_)};

  std::string text = "waiting for new data in " + where;
  const FolderScan none;
  const FolderScan& folder = watcher_.folder() ? *watcher_.folder() : none;
  if (unfinished_ && std::ranges::count(folder.arrivals, unfinished_->id, &Arrival::id) > 0) {
    text += printable(fmt::format("; {} is still being written", unfinished_->path));
  } else if (!folder.unmarked.empty()) {
    text += printable(fmt::format("; {} has no _SUCCESS yet", folder.unmarked));
  }
  return {{.kind = Kind::awaiting_data}, text};
}

}  // namespace holdfast
