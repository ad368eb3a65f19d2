#include "core/storage/cloud/gcs_bucket.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/storage/cloud/google_credentials.h"

namespace holdfast {
namespace {

/// The service wants a multiple of 256 KiB.
constexpr std::size_t kChunkBytes = std::size_t{16} << 20U;
constexpr int kMostUploads = 3;
constexpr long kIncomplete = 308;
constexpr std::string_view kApiPath = "/storage/v1";

std::string endpoint_in(const CloudEnvironment& environment) {
  const std::string named =
      environment.first_of({"STORAGE_EMULATOR_HOST", "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE"})
          .value_or("https://storage.googleapis.com");
  std::string_view url = without_final_slashes(named);
  if (url.ends_with(kApiPath)) url.remove_suffix(kApiPath.size());
  return fmt::format("{}{}", is_url(url) ? "" : "http://", url);
}

/// How many bytes of an incomplete upload the service has.
std::size_t bytes_kept(const HttpResponse& response) {
  const std::string range = response.header("range");
  const std::optional<std::uint64_t> last = parse_decimal(range.substr(range.find('-') + 1));
  return last ? *last + 1 : 0;
}

}  // namespace

GcsBucket::GcsBucket(BucketUrl url, const CloudEnvironment& environment, HttpLimits limits)
    : Bucket(std::move(url), environment, limits),
      endpoint_(endpoint_in(environment)),
      token_([this, environment] { return fetch_google_token(environment, credentials_http()); }) {}

std::string GcsBucket::url_of(std::string_view api, std::string_view key,
                              const Query& query) const {
  return fmt::format("{}{}{}/b/{}/o{}{}{}{}", endpoint_, api, kApiPath, name(),
                     key.empty() ? "" : "/", percent_encode(key), query.empty() ? "" : "?",
                     to_query_string(query));
}

HttpResponse GcsBucket::call(Task task, const HttpRequest& request) const {
  const auto authorized = [&] {
    HttpRequest copy = request;
    std::string token = token_.get();
    if (!token.empty()) copy.headers["authorization"] = "Bearer " + token;
    const std::scoped_lock lock(mutex_);
    bearer_ = std::move(token);
    return copy;
  };
  bool has_new_token = false;
  return send(task, authorized, [&](HttpResponse& response) {
    if (response.status != 401 || has_new_token) return;
    token_.forget();
    has_new_token = response.is_transient = true;
  });
}

std::string GcsBucket::explain(const HttpResponse& response) const {
  if (response.status / 100 == 2) return "";
  std::string words = JsonFields(response.body)["error.message"];
  // Downloads are refused in plain text.
  if (words.empty() && !response.body.starts_with('<')) words = trim_blanks(response.body);
  if (words.empty() && response.status == 404) words = "there is no such bucket";
  const std::scoped_lock lock(mutex_);
  if ((response.status == 401 || response.status == 403) && bearer_.empty()) {
    words = "no Google credentials were found; " + words;
  }
  return without_secret(std::move(words), bearer_);
}

std::optional<ObjectInfo> GcsBucket::stat(std::string_view key) const {
  const Task task{"look at", key};
  HttpResponse response = call(task, {.url = url_of("", key)});
  if (response.status == 404) return std::nullopt;
  if (!response.is_ok()) fail(task, response);
  const JsonFields fields(response.body);
  const std::optional<std::uint64_t> size = parse_decimal(fields["size"]);
  if (!size || fields["generation"].empty()) {
    response.failure = "the answer has no size or no generation";
    fail(task, response);
  }
  return ObjectInfo{.size = *size,
                    .version = fields["generation"],
                    .age = age_in(response, parse_iso_time(fields["updated"]))};
}

HttpResponse GcsBucket::download(std::string_view key, std::string_view version,
                                 HttpRequest request) const {
  Query query{{"alt", "media"}};
  if (!version.empty()) query["generation"] = version;
  request.url = url_of("/download", key, query);
  // Otherwise an object that is stored with this encoding comes whole and inflated.
  if (!request.into.empty()) request.headers["accept-encoding"] = "gzip";
  return call({"read", key}, request);
}

Bucket::Page GcsBucket::list_page(const PageRequest& request) const {
  const Task task{"list", request.prefix};
  Query query{{"prefix", std::string(request.prefix)},
              {"maxResults", std::to_string(request.most)},
              {"fields", "items(name,size,timeCreated),prefixes,nextPageToken"}};
  if (request.depth == Depth::one_level) query["delimiter"] = "/";
  if (!request.token.empty()) query["pageToken"] = request.token;
  HttpResponse response = call(task, {.url = url_of("", "", query)});
  if (!response.is_ok()) fail(task, response);
  try {
    const auto json = nlohmann::json::parse(response.body);
    Page page{.next = json.value("nextPageToken", "")};
    for (const auto& object : json.value("items", nlohmann::json::array())) {
      const double time = iso_time_in_seconds(object.value("timeCreated", ""));
      page.entries.push_back({.name = object.at("name"),
                              .size = parse_decimal(object.value("size", "")).value_or(0),
                              .modified = time,
                              .arrived = time});
    }
    for (const auto& folder : json.value("prefixes", nlohmann::json::array())) {
      page.entries.push_back({.name = folder, .is_folder = true});
    }
    return page;
  } catch (const nlohmann::json::exception&) {
    response.failure = "the answer is not a listing";
    fail(task, response);
  }
}

HttpResponse GcsBucket::put_at_once(std::string_view key, std::span<const Bytes> parts,
                                    Query query) {
  query.insert({{"uploadType", "media"}, {"name", std::string(key)}});
  return call({"write", key}, {.method = "POST",
                               .url = url_of("/upload", "", query),
                               .headers = {{"content-type", "application/octet-stream"}},
                               .body = {parts.begin(), parts.end()}});
}

void GcsBucket::put(std::string_view key, std::span<const Bytes> parts) {
  const Task task{"write", key};
  if (total_size(parts) <= kChunkBytes) {
    const HttpResponse response = put_at_once(key, parts, {});
    if (!response.is_ok()) fail(task, response);
    return;
  }
  for (int attempt = 1;; ++attempt) {
    const HttpResponse end = upload(start_upload(key), 0, parts, true).value();
    if (end.is_ok()) return;
    if ((end.status != 404 && end.status != 410) || attempt == kMostUploads) fail(task, end);
  }
}

/// A session that is left unfinished expires by itself, and costs nothing.
class GcsBucket::Stream final : public Upload {
 public:
  Stream(GcsBucket& bucket, std::string_view key) : bucket_(bucket), key_(key) {}

  void append(Bytes bytes) override {
    unsent_.insert(unsent_.end(), bytes.begin(), bytes.end());
    // Some bytes are always kept back, for the request that marks the end of the upload.
    if (unsent_.size() > kChunkBytes) send((unsent_.size() - 1) / kChunkBytes * kChunkBytes, false);
  }

  void finish() override {
    if (session_.empty()) return bucket_.put(key_, std::array{Bytes(unsent_)});
    send(unsent_.size(), true);
  }

 private:
  void send(std::size_t count, bool is_last) {
    if (session_.empty()) session_ = bucket_.start_upload(key_);
    const std::optional<HttpResponse> end =
        bucket_.upload(session_, sent_, std::array{Bytes(unsent_).first(count)}, is_last);
    if (end && !(is_last && end->is_ok())) bucket_.fail({"write", key_}, *end);
    unsent_.erase(unsent_.begin(), unsent_.begin() + static_cast<std::ptrdiff_t>(count));
    sent_ += count;
  }

  GcsBucket& bucket_;
  std::string key_;
  std::string session_;
  std::size_t sent_ = 0;
  std::vector<std::byte> unsent_;
};

std::unique_ptr<Upload> GcsBucket::begin_put(std::string_view key) {
  return std::make_unique<Stream>(*this, key);
}

std::string GcsBucket::start_upload(std::string_view key) {
  const Task task{"write", key};
  const HttpResponse start =
      call(task,
           {.method = "POST",
            .url = url_of("/upload", "", {{"uploadType", "resumable"}, {"name", std::string(key)}}),
            .headers = {{"content-type", "application/json"}},
            .body = {bytes_of("{}")}});
  if (!start.is_ok()) fail(task, start);
  return start.header("location");
}

// The session's URL is its own credential, so it gets no token and appears in no message.
std::optional<HttpResponse> GcsBucket::upload(const std::string& session, std::size_t offset,
                                              std::span<const Bytes> parts, bool are_last) {
  const std::size_t end = offset + total_size(parts);
  const std::string size = are_last ? std::to_string(end) : "*";
  std::size_t kept = offset;
  std::size_t most_kept = offset;
  bool must_ask = false;
  for (std::optional<Backoff> backoff;;) {
    HttpRequest request{.method = "PUT", .url = session};
    if (!must_ask) request.body = slice_of(parts, kept - offset, kChunkBytes);
    request.headers["content-range"] =
        request.body.empty()
            ? fmt::format("bytes */{}", size)
            : fmt::format("bytes {}-{}/{}", kept, kept + total_size(request.body) - 1, size);
    HttpResponse response = http().send(request);
    if (response.status != kIncomplete && !response.is_transient) return response;
    must_ask = response.is_transient;
    if (!must_ask) kept = std::clamp(bytes_kept(response), offset, end);
    if (kept == end && !are_last) return std::nullopt;
    if (kept > most_kept) {
      most_kept = kept;
      backoff.reset();
      continue;
    }
    if (!backoff) backoff.emplace(http().backoff());
    response.is_transient = true;
    if (!backoff->pause()) return response;
  }
}

std::optional<std::string> GcsBucket::put_if(std::string_view key, std::string_view text,
                                             std::string_view version) {
  const Bytes bytes = bytes_of(text);
  const HttpResponse response = put_at_once(
      key, {&bytes, 1}, {{"ifGenerationMatch", std::string(version.empty() ? "0" : version)}});
  if (response.status == 412) return std::nullopt;
  if (!response.is_ok()) fail({"write", key}, response);
  return JsonFields(response.body)["generation"];
}

void GcsBucket::remove(std::string_view key) {
  const Task task{"remove", key};
  const HttpResponse response = call(task, {.method = "DELETE", .url = url_of("", key)});
  if (!response.is_ok() && response.status != 404) fail(task, response);
}

}  // namespace holdfast
