#include "report/dashboard.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/base/awake_clock.h"
#include "core/base/error.h"
#include "core/base/thread.h"
#include "core/storage/file_names.h"
#include "report/event.h"
#include "report/page.h"

namespace holdfast {
namespace {

using namespace std::chrono_literals;

// A master that has just started saves often, since its job may be short. Buckets take about one
// write a second to a name.
constexpr Duration kShortestRest = 1100ms;
constexpr Duration kLongestRest = 10s;
constexpr Duration kTimeToSave = 5s;
constexpr std::size_t kMostUnsavedBytes = std::size_t{8} << 20U;

History saved_history(const Store& store, const Log& log) {
  try {
    return read_history(store).value_or(History{});
  } catch (const Error& error) {
    log(fmt::format("the page starts afresh: {}", error.what()));
    return {};
  }
}

void write_report(Store& store, const History& history) {
  const std::string json = to_json(history);
  store.write_text(kHistoryFile, json, Durability::cached);
  store.write_text(kReportFile, page_of(json), Durability::cached);
}

}  // namespace

void Dashboard::Series::add(Step step, double time, const std::string& record) {
  if (unsaved.size() > kMostUnsavedBytes) return;
  if (!last_step || step <= *last_step) unsaved += restart_record(step, time);
  last_step = step;
  unsaved += record;
}

Dashboard::Dashboard(Store& store, std::string title, Log log)
    : store_(store),
      log_(std::move(log)),
      history_(saved_history(store, log_)),
      training_(store.locate(kTensorBoardFolder) + "/train"),
      evaluation_(store.locate(kTensorBoardFolder) + "/eval"),
      began_(awake_now()) {
  history_.title = std::move(title);
  history_.status = {.activity = "starting"};
  thread_ = start_thread("dashboard", [this] { keep_saving(); });
}

Dashboard::~Dashboard() {
  const std::scoped_lock lock(mutex_);
  is_closing_ = true;
  changed_.notify_all();
}

void Dashboard::forget_images() {
  const std::scoped_lock lock(mutex_);
  history_.figures.clear();
}

void Dashboard::on_run(double started) {
  const std::scoped_lock lock(mutex_);
  history_.begin_run(started);
}

void Dashboard::on_timeline(std::uint64_t timeline, Step origin) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t before = std::exchange(history_.timeline, timeline);
  // Without a history this may be a master that takes over, and the curves may be sound.
  if (before == timeline || before == 0) return;
  if (!history_.evaluations.empty()) evaluation_.unsaved += restart_record(origin + 1, unix_time());
  training_.unsaved += restart_record(origin + 1, unix_time());
  training_.last_step = origin;
  history_.rewind(origin);
}

void Dashboard::on_status(const Status& status) {
  const std::scoped_lock lock(mutex_);
  if (!has_ended_) observe(status);
}

void Dashboard::observe(Status status) {
  if (!history_.evaluations.empty()) status.evaluation = history_.evaluations.back();
  history_.observe(std::move(status), unix_time());
  if (!std::exchange(heard_, awake_now())) changed_.notify_all();
}

void Dashboard::on_point(const CurvePoint& point) {
  const std::scoped_lock lock(mutex_);
  history_.add(point);
  training_.add(point.step, point.time, point_record(point));
}

void Dashboard::on_evaluation(const Evaluated& evaluation, std::span<const EvalImage> images) {
  const double time = unix_time();
  const std::scoped_lock lock(mutex_);
  history_.add(evaluation, images);
  evaluation_.add(evaluation.step, time, evaluation_record(evaluation, images, time));
  has_news_ = true;
}

void Dashboard::on_checkpoint(Step step) {
  const std::scoped_lock lock(mutex_);
  history_.add(CheckpointMark{.step = step, .time = unix_time()});
  has_news_ = true;
}

void Dashboard::on_incident(const Incident& incident) {
  const std::scoped_lock lock(mutex_);
  history_.add(incident);
  has_news_ = true;
}

void Dashboard::on_end(const Status& status) {
  std::unique_lock lock(mutex_);
  observe(status);
  has_ended_ = true;
  changed_.notify_all();
  wait_awake(kTimeToSave, [&](Duration left) {
    return changed_.wait_for(lock, left, [&] { return is_all_saved_; });
  });
}

History Dashboard::history() const {
  const std::scoped_lock lock(mutex_);
  return history_;
}

Duration Dashboard::silent_for() const {
  const std::scoped_lock lock(mutex_);
  return has_ended_ ? Duration{} : awake_now() - heard_.value_or(began_);
}

void Dashboard::keep_saving() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return heard_ || is_closing_; });
  for (Instant due = awake_now(); !is_closing_ && !is_all_saved_;) {
    if (has_ended_ || has_news_ || awake_now() >= due) {
      const bool is_last = has_ended_;
      has_news_ = false;
      save_series(training_, lock);
      save_series(evaluation_, lock);
      save_history(lock);
      is_all_saved_ = is_last;
      due = awake_now() + std::min((awake_now() - began_) / 20, kLongestRest);
    }
    if (is_all_saved_) return changed_.notify_all();
    changed_.wait_for(lock, kShortestRest, [&] { return has_ended_ || is_closing_; });
  }
}

template <class Write>
bool Dashboard::attempt(std::unique_lock<std::mutex>& lock, const Write& write) {
  lock.unlock();
  bool has_worked = true;
  try {
    write();
  } catch (const std::exception& error) {
    has_worked = false;
    if (std::exchange(last_error_, error.what()) != error.what()) log_(last_error_);
  }
  lock.lock();
  return has_worked;
}

void Dashboard::save_series(Series& series, std::unique_lock<std::mutex>& lock) {
  const std::string records = series.unsaved;
  const auto append = [&] {
    store_.check_fence();
    series.writer.append(records, unix_time());
  };
  if (attempt(lock, append)) series.unsaved.erase(0, records.size());
}

void Dashboard::save_history(std::unique_lock<std::mutex>& lock) {
  attempt(lock, [this, history = history_, is_last = has_ended_] {
    write_report(store_, history);
    if (is_last) store_.flush(kTimeToSave);
  });
}

void close_report(Store& store) {
  const std::optional<Result> result = read_result(store);
  if (!result) return;
  History history = read_history(store).value_or(History{.title = store.locate("")});
  const Status ended = ended_status(history.status, *result);
  if (ended.state == history.status.state && ended.activity == history.status.activity) return;
  history.status = ended;
  write_report(store, history);
}

}  // namespace holdfast
