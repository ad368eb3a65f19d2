#include "report/stale_status.h"

#include <algorithm>
#include <cmath>
#include <thread>

#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "report/event.h"
#include "report/job_status.h"
#include "report/json.h"

namespace holdfast {
namespace {

constexpr Duration kWatchStatusFor = std::chrono::milliseconds(1500);
constexpr Duration kRereadStatusEvery = std::chrono::milliseconds(300);

/// Nothing if there is no status, or it is torn, or an earlier release wrote it.
std::optional<double> time_of_status(const Store& store) {
  const Json json = Json::parse(store.read_text(kStatusFile).value_or(""), nullptr, false);
  const auto time = json.find("time");
  if (time == json.end() || !time->is_number()) return std::nullopt;
  return time->get<double>();
}

}  // namespace

void write_dated_status(Store& store, const Status& status, double unix_time) {
  Json json = status_fields(status);
  json["time"] = unix_time;
  store.write_text(kStatusFile, dump(json), Durability::cached);
}

std::optional<Duration> find_staleness(const Store& store,
                                       const std::function<void(Duration)>& sleep) {
  const std::optional<double> written = time_of_status(store);
  if (!written || std::abs(unix_time() - *written) < to_seconds(kStaleAfter)) return std::nullopt;
  for (Duration watched{}; watched < kWatchStatusFor; watched += kRereadStatusEvery) {
    sleep(kRereadStatusEvery);
    if (time_of_status(store) != written) return std::nullopt;
  }
  return std::max(from_seconds(unix_time() - *written), kWatchStatusFor);
}

ObservedStatus observe_status(const ModelDirectory& directory) {
  Status status = status_of(directory);
  if (status.state != JobState::running) return {.status = std::move(status)};
  const std::optional<Duration> stale_for =
      find_staleness(directory, [](Duration time) { std::this_thread::sleep_for(time); });
  // The job may have gone on, or ended, while it was watched.
  status = status_of(directory);
  if (status.state != JobState::running) return {.status = std::move(status)};
  return {.status = std::move(status), .stale_for = stale_for};
}

std::string to_json(const ObservedStatus& observed) {
  Json json = status_fields(observed.status);
  json["stale_seconds"] = observed.stale_for ? Json(to_seconds(*observed.stale_for)) : Json();
  return dump(json);
}

std::string to_text(const ObservedStatus& observed) {
  std::string text = to_text(observed.status);
  if (!observed.stale_for) return text;
  // After the line with the state, which scripts expect first.
  return text.insert(text.find('\n') + 1,
                     fmt::format("warning     this status is stale, from {} ago: the disk is full "
                                 "or failing, or the master is frozen or cut off\n",
                                 to_string(*observed.stale_for)));
}

}  // namespace holdfast
