#include "report/page_server.h"

#include <sys/resource.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/base/thread.h"
#include "report/exposition.h"
#include "report/page.h"
#include "report/page_port.h"
#include "report/prometheus.h"
#include "report/stale_status.h"

namespace holdfast {
namespace {

constexpr int kNiceness = 5;
constexpr Duration kTimeForClient = std::chrono::seconds(30);
constexpr ServerLimits kPageLimits{
    .connections = 32,
    // Browsers send the cookies of every program that has used localhost.
    .head_bytes = 32 << 10,
    .stall = kTimeForClient,
    .lifetime = kTimeForClient};

WebResponse plain_text(HttpStatus status, std::string_view message) {
  return {.status = status,
          .content_type = "text/plain; charset=utf-8",
          .body = std::string(message) + "\n"};
}

}  // namespace

WebResponse answer_from(const Dashboard& dashboard, std::string_view path, Duration timeout) {
  if (path == "/" || path == "/report.html") {
    return {.content_type = "text/html; charset=utf-8",
            .body = page_of(to_json(dashboard.history()))};
  }
  if (path == "/history.json") return {.body = to_json(dashboard.history())};
  if (path == "/status.json") {
    ObservedStatus observed{.status = dashboard.history().status};
    if (const Duration age = dashboard.silent_for(); age > kStaleAfter) observed.stale_for = age;
    return {.body = to_json(observed)};
  }
  if (path == "/metrics") {
    return {.content_type = kExpositionType, .body = to_prometheus(dashboard.history())};
  }
  if (path == "/healthz") {
    const Duration silence = dashboard.silent_for();
    if (silence < timeout) return plain_text(HttpStatus::ok, "ok");
    return plain_text(HttpStatus::unavailable,
                      "the master has been stuck for " + to_string(silence));
  }
  return plain_text(HttpStatus::not_found, "there are /, /status.json, /metrics and /healthz");
}

PageServer::PageServer(const Address& address, Answer answer)
    : answer_(std::move(answer)),
      server_(address,
              {.handler = [this](const WebRequest& request) { return respond(request); },
               .limits = kPageLimits,
               .when_full = WhenFull::replace_oldest,
               .keeps_alive = false,
               .reads_bodies = false,
               .extra_headers = "Allow: GET, HEAD\r\nCache-Control: no-store\r\n",
               .wording = {.error_response = plain_text,
                           .cannot_listen = kCannotServePage,
                           .foreign_host = "ask for localhost, or train with --listen HOST:PORT"}}),
      thread_(start_thread("page", [this] {
        // On Linux this sets the calling thread's priority, not the process's.
        ::setpriority(PRIO_PROCESS, 0, std::max(kNiceness, ::getpriority(PRIO_PROCESS, 0)));
        server_.run(stop_.file());
      })) {}

WebResponse PageServer::respond(const WebRequest& request) {
  if (request.method != "GET" && request.method != "HEAD") {
    return plain_text(HttpStatus::method_not_allowed, "the page is read-only");
  }
  try {
    const std::scoped_lock lock(mutex_);
    return answer_(request.path);
  } catch (const std::exception& error) {
    return plain_text(HttpStatus::internal_error, error.what());
  }
}

}  // namespace holdfast
