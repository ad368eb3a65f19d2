#include "core/storage/cloud/http.h"

#include <curl/curl.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <cstring>
#include <filesystem>
#include <random>
#include <thread>
#include <utility>

#include "core/base/awake_clock.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/storage/outage.h"
#include "core/storage/url.h"

namespace holdfast {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstPause = 50ms;
constexpr Duration kLongestPause = 5s;
/// An endpoint that cannot be reached, and never has been, may be mistyped, so the user hears of it
/// early. A new pod's network may take a few seconds.
constexpr Duration kFirstContactTimeout = 10s;
/// Bounds a request that trickles and so never stalls.
constexpr int kStallsInARequest = 60;
constexpr std::size_t kMostIdleHandles = 32;
constexpr std::size_t kMostErrorBytes = std::size_t{64} << 10U;
constexpr std::size_t kMostDetailBytes = 400;

/// One attempt, as libcurl's callbacks see it.
struct Transfer {
  const HttpRequest& request;
  CURL* handle;
  Duration stall;
  const std::atomic<bool>& is_cancelled;
  HttpResponse response;
  std::size_t sent = 0;
  curl_off_t moved = 0;
  Instant moved_at = awake_now();
};

std::size_t on_header(char* data, std::size_t /*one*/, std::size_t size, void* context) {
  const std::string_view line(data, size);
  if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
    const std::string name = boost::to_lower_copy(std::string(line.substr(0, colon)));
    static_cast<Transfer*>(context)->response.headers[name] = trim_blanks(line.substr(colon + 1));
  }
  return size;
}

std::size_t on_body(char* data, std::size_t /*one*/, std::size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  HttpResponse& response = transfer.response;
  long status = 0;
  curl_easy_getinfo(transfer.handle, CURLINFO_RESPONSE_CODE, &status);
  const bool is_ok = status / 100 == 2;
  if (!is_ok || transfer.request.into.empty()) {
    if (is_ok || response.body.size() < kMostErrorBytes) response.body.append(data, size);
    return size;
  }
  const std::span<std::byte> room = transfer.request.into.subspan(response.received);
  if (size > room.size()) {
    response.failure = "the server sent more than the range that was asked for";
    return 0;
  }
  std::memcpy(room.data(), data, size);
  response.received += size;
  return size;
}

std::size_t on_room(char* data, std::size_t /*one*/, std::size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  std::size_t filled = 0;
  for (const Bytes part : slice_of(transfer.request.body, transfer.sent, size)) {
    std::memcpy(data + filled, part.data(), part.size());
    filled += part.size();
  }
  transfer.sent += filled;
  return filled;
}

/// libcurl sends the body again when a kept connection turns out to be closed.
int on_rewind(void* context, curl_off_t offset, int /*origin*/) {
  static_cast<Transfer*>(context)->sent = static_cast<std::size_t>(offset);
  return CURL_SEEKFUNC_OK;
}

int on_progress(void* context, curl_off_t /*to_get*/, curl_off_t got, curl_off_t /*to_send*/,
                curl_off_t sent) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  const Instant now = awake_now();
  if (std::exchange(transfer.moved, got + sent) != got + sent) transfer.moved_at = now;
  if (now - transfer.moved_at < transfer.stall && !transfer.is_cancelled) return 0;
  transfer.response.failure =
      transfer.is_cancelled ? "cancelled" : "nothing moved for " + to_string(transfer.stall);
  return 1;
}

curl_socket_t open_socket(void* /*context*/, curlsocktype /*purpose*/, curl_sockaddr* address) {
  return ::socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

long milliseconds(Duration duration) { return static_cast<long>(duration / 1ms); }

void set_options(Transfer& transfer) {
  const HttpRequest& request = transfer.request;
  const auto set = [&](CURLoption option, auto value) {
    curl_easy_setopt(transfer.handle, option, value);
  };
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_PATH_AS_IS, 1L);
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  set(CURLOPT_USERAGENT, "holdfast");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_BUFFERSIZE, 256L << 10U);
  set(CURLOPT_CONNECTTIMEOUT_MS, milliseconds(transfer.stall));
  set(CURLOPT_TIMEOUT_MS, milliseconds(kStallsInARequest * transfer.stall));
  set(CURLOPT_OPENSOCKETFUNCTION, open_socket);
  set(CURLOPT_HEADERFUNCTION, on_header);
  set(CURLOPT_WRITEFUNCTION, on_body);
  set(CURLOPT_READFUNCTION, on_room);
  set(CURLOPT_SEEKFUNCTION, on_rewind);
  set(CURLOPT_XFERINFOFUNCTION, on_progress);
  set(CURLOPT_NOPROGRESS, 0L);
  for (const CURLoption option : {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_READDATA,
                                  CURLOPT_SEEKDATA, CURLOPT_XFERINFODATA}) {
    set(option, &transfer);
  }
  if (request.is_local) set(CURLOPT_NOPROXY, "*");
  set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
  if (request.method == "HEAD") set(CURLOPT_NOBODY, 1L);
  if (request.method == "PUT" || request.method == "POST") {
    set(CURLOPT_UPLOAD, 1L);
    set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(total_size(request.body)));
  }
}

using HeaderList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

HeaderList header_list(const Headers& headers) {
  HeaderList list(curl_slist_append(nullptr, "Expect:"), curl_slist_free_all);
  for (const auto& [name, value] : headers) {
    if (value.find_first_of("\r\n") != std::string::npos) {
      throw InputError(fmt::format("the value for the header {} has a line break", name));
    }
    if (!list || curl_slist_append(list.get(), (name + ": " + value).c_str()) == nullptr) {
      throw std::bad_alloc();
    }
  }
  return list;
}

bool is_transient(long status) {
  // 501 and 505 say that the server lacks a feature. Gateways have 5xx statuses of their own.
  return status == 408 || status == 429 || (status / 100 == 5 && status != 501 && status != 505);
}

bool is_incurable(CURLcode code) {
  constexpr std::array kCodes{CURLE_UNSUPPORTED_PROTOCOL, CURLE_URL_MALFORMAT,
                              CURLE_PEER_FAILED_VERIFICATION, CURLE_SSL_CACERT_BADFILE,
                              CURLE_WRITE_ERROR};
  return std::ranges::find(kCodes, code) != kCodes.end();
}

/// Nothing if libcurl's own file of certificates will do. The libcurl in the wheel knows only where
/// Debian keeps that.
std::optional<std::string> authorities_to_trust(const CloudEnvironment& environment) {
  if (auto chosen = environment.first_of({"AWS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}))
    return chosen;
  std::error_code unreadable;
  const char* own = curl_version_info(CURLVERSION_NOW)->cainfo;
  if (own == nullptr || std::filesystem::exists(own, unreadable)) return std::nullopt;
  for (const char* file : {"/etc/pki/tls/certs/ca-bundle.crt",                   // Red Hat, Amazon
                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora
                           "/etc/ssl/ca-bundle.pem",                             // SUSE
                           "/etc/ssl/cert.pem"}) {
    if (std::filesystem::exists(file, unreadable)) return file;
  }
  return std::nullopt;
}

}  // namespace

std::string HttpResponse::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string() : found->second;
}

void throw_http_error(std::string_view what, const HttpResponse& response,
                      std::string_view detail) {
  std::string message =
      fmt::format("{}: {}", what,
                  response.failure.empty() ? fmt::format("HTTP {}", response.status)
                                           : printable(response.failure));
  if (!detail.empty())
    message += fmt::format(" ({})", printable(detail.substr(0, kMostDetailBytes)));
  if (!response.is_transient) throw Refused(message);
  if (response.attempts > 1) message += fmt::format(", after {} attempts", response.attempts);
  throw Outage(message);
}

HttpLimits HttpLimits::of(const CloudEnvironment& environment) {
  const Duration timeout = environment.seconds("HOLDFAST_BUCKET_TIMEOUT", 1, 60);
  return {.stall = timeout / 4, .timeout = timeout};
}

Backoff::Backoff(Duration timeout, const std::atomic<bool>& is_cancelled)
    : deadline_(awake_now() + timeout),
      next_(kFirstPause),
      random_(RandomKey(std::random_device()())),
      is_cancelled_(is_cancelled) {}

bool Backoff::pause() {
  const Instant until = awake_now() + from_seconds(to_seconds(next_) * (1 + random_.uniform()) / 2);
  if (until > deadline_) return false;
  // Pauses grow slowly, so that a write that met the limit of one a second does not wait much
  // longer.
  next_ = std::min(next_ * 3 / 2, kLongestPause);
  while (!is_cancelled_ && awake_now() < until) {
    std::this_thread::sleep_for(std::min<Duration>(until - awake_now(), kFirstPause));
  }
  return !is_cancelled_;
}

HttpClient::HttpClient(HttpLimits limits, const CloudEnvironment& environment)
    : limits_(limits), authorities_(authorities_to_trust(environment)) {}

void HttpClient::CloseHandle::operator()(void* handle) const { curl_easy_cleanup(handle); }

HttpClient::Handle HttpClient::take_handle() const {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) {
    static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    Handle handle(started == CURLE_OK ? curl_easy_init() : nullptr);
    if (!handle) throw Error("libcurl cannot start");
    return handle;
  }
  Handle handle = std::move(idle_.back());
  idle_.pop_back();
  return handle;
}

void HttpClient::keep_handle(Handle handle) const {
  curl_easy_reset(handle.get());
  const std::scoped_lock lock(mutex_);
  if (idle_.size() < kMostIdleHandles) idle_.push_back(std::move(handle));
}

HttpResponse HttpClient::send(const HttpRequest& request) const {
  const HeaderList headers = header_list(request.headers);
  std::array<char, CURL_ERROR_SIZE> reason{};
  Handle handle = take_handle();
  Transfer transfer{.request = request,
                    .handle = handle.get(),
                    .stall = request.stall.value_or(limits_.stall),
                    .is_cancelled = is_cancelled_};
  set_options(transfer);
  curl_easy_setopt(handle.get(), CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(handle.get(), CURLOPT_ERRORBUFFER, reason.data());
  if (authorities_) curl_easy_setopt(handle.get(), CURLOPT_CAINFO, authorities_->c_str());

  const CURLcode code = curl_easy_perform(handle.get());
  HttpResponse response = std::move(transfer.response);
  if (code == CURLE_OK) {
    curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &response.status);
    response.is_transient = is_transient(response.status);
    has_been_answered_ = true;
  } else {
    if (response.failure.empty()) {
      response.failure = reason.front() != '\0' ? reason.data() : curl_easy_strerror(code);
    }
    response.body.clear();
    response.is_transient = !is_incurable(code);
    response.is_unreachable = code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_COULDNT_CONNECT;
  }
  keep_handle(std::move(handle));
  return response;
}

HttpResponse HttpClient::send_with_retries(const std::function<HttpRequest()>& make,
                                           const std::function<void(HttpResponse&)>& review) const {
  const Instant began = awake_now();
  Backoff pauses = backoff();
  for (int attempt = 1;; ++attempt) {
    const HttpRequest request = make();
    HttpResponse response = send(request);
    response.attempts = attempt;
    if (review) review(response);
    const bool is_hopeless = response.is_unreachable && !request.is_local && !has_been_answered_ &&
                             awake_now() - began > kFirstContactTimeout;
    if (!response.is_transient || is_hopeless || !pauses.pause()) return response;
  }
}

std::size_t total_size(std::span<const Bytes> parts) {
  std::size_t size = 0;
  for (const Bytes part : parts) size += part.size();
  return size;
}

std::vector<Bytes> slice_of(std::span<const Bytes> parts, std::size_t offset, std::size_t size) {
  std::vector<Bytes> slice;
  for (Bytes part : parts) {
    const std::size_t skipped = std::min(offset, part.size());
    offset -= skipped;
    part = part.subspan(skipped, std::min(size, part.size() - skipped));
    size -= part.size();
    if (!part.empty()) slice.push_back(part);
  }
  return slice;
}

}  // namespace holdfast
