#include "report/site.h"

#include "core/base/text.h"
#include "report/page.h"
#include "report/prometheus.h"

namespace holdfast {

PageReply answer_from(const Dashboard& dashboard, std::string_view path, Duration timeout) {
  if (path == "/" || path == "/report.html") {
    return {.type = "text/html; charset=utf-8", .body = page_of(to_json(dashboard.history()))};
  }
  if (path == "/history.json") {
    return {.type = "application/json", .body = to_json(dashboard.history())};
  }
  if (path == "/status.json") {
    return {.type = "application/json", .body = to_json(dashboard.history().status)};
  }
  if (path == "/metrics") {
    return {.type = "text/plain; version=0.0.4; charset=utf-8",
            .body = to_prometheus(dashboard.history())};
  }
  if (path == "/healthz") {
    const Duration silence = dashboard.silent_for();
    if (silence < timeout) return {.body = "ok\n"};
    return {.status = 503, .body = "the master has been stuck for " + to_string(silence) + "\n"};
  }
  return {.status = 404, .body = "there are /, /status.json, /metrics and /healthz\n"};
}

}  // namespace holdfast
