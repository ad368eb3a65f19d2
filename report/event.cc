#include "report/event.h"

#include "core/base/clock.h"
#include "report/json.h"

namespace holdfast {

std::string event_line(double time, std::string_view event, const EventFields& fields) {
  Json json = {{"time", time}, {"event", event}};
  for (const auto& field : fields) {
    std::visit([&](const auto& value) { json[field.first] = value; }, field.second);
  }
  return dump(json, -1);
}

std::string json_quoted(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

double unix_time() { return to_seconds(std::chrono::system_clock::now().time_since_epoch()); }

}  // namespace holdfast
