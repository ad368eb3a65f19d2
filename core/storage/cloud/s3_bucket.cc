#include "core/storage/cloud/s3_bucket.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "core/storage/cloud/xml.h"

namespace holdfast {
namespace {

constexpr std::size_t kPartBytes = std::size_t{16} << 20U;
constexpr std::size_t kMostParts = 10'000;
constexpr int kMostMultipartUploads = 3;

std::string error_code(const HttpResponse& response) {
  return find_element(parse_xml(response.body), "Error").child_value("Code");
}

bool is_transient(std::string_view code) {
  constexpr std::array<std::string_view, 5> kCodes{"SlowDown", "RequestTimeout", "InternalError",
                                                   "OperationAborted",
                                                   "ConditionalRequestConflict"};
  return std::ranges::find(kCodes, code) != kCodes.end();
}

/// The element that a whole answer to this request consists of, if any.
std::string_view answer_to(const HttpRequest& request, const Query& query) {
  if (query.contains("list-type")) return "ListBucketResult";
  return request.method == "POST" && query.contains("uploads") ? "UploadId" : "";
}

}  // namespace

S3Bucket::S3Bucket(BucketUrl url, const CloudEnvironment& environment, HttpLimits limits)
    : Bucket(std::move(url), environment, limits),
      endpoints_(environment, AwsProfile(environment)),
      key_([this, environment] { return fetch_aws_key(environment, credentials_http()); }),
      region_(endpoints_.region()) {}

HttpRequest S3Bucket::addressed(std::string_view key, const Query& query,
                                HttpRequest request) const {
  const AwsKey signer = key_.get();
  std::unique_lock lock(mutex_);
  const std::string region = region_;
  signer_ = signer;
  lock.unlock();
  request.url = fmt::format("{}/{}{}{}", endpoints_.s3(name(), region), percent_encode(key, "/"),
                            query.empty() ? "" : "?", to_query_string(query));
  if (!signer.id.empty()) sign_for_s3(request, signer, region, wall_time_now());
  return request;
}

bool S3Bucket::follow_to_region(const HttpResponse& response) const {
  if (response.status != 301 && response.status != 307 && response.status != 400) return false;
  std::string region = response.header("x-amz-bucket-region");
  if (region.empty()) region = xml_text(parse_xml(response.body), "Region");
  // The answer to HEAD has no body, and a region that needs opting in does not name itself.
  if (const std::string code = error_code(response);
      region.empty() &&
      (response.status != 400 || code.empty() || code == "IllegalLocationConstraintException")) {
    region = ask_for_region();
  }
  if (!is_region_name(region)) return false;
  const std::scoped_lock lock(mutex_);
  region_ = std::move(region);
  return true;
}

// HeadBucket names the region even when it refuses the request.
std::string S3Bucket::ask_for_region() const {
  const HttpResponse response =
      http().send_with_retries([&] { return addressed("", {}, {.method = "HEAD"}); });
  if (response.is_transient) throw_http_error("its region cannot be found", response);
  return response.header("x-amz-bucket-region");
}

HttpResponse S3Bucket::call(Task task, std::string_view key, const Query& query,
                            const HttpRequest& request) const {
  bool has_moved = false;
  bool has_new_key = false;
  const auto review = [&](HttpResponse& response) {
    if (response.is_ok()) {
      // Completion sends its status before it knows the outcome.
      const bool is_completion = request.method == "POST" && query.contains("uploadId");
      const std::string_view wanted = is_completion ? "ETag" : answer_to(request, query);
      if (wanted.empty() || !find_element(parse_xml(response.body), wanted).first_child().empty())
        return;
      response.failure = "the answer is an error or incomplete";
      response.is_transient = true;
      if (error_code(response) == "NoSuchUpload") response.status = 404;
      if (response.status == 404) response.is_transient = false;
    } else if (!has_moved && follow_to_region(response)) {
      has_moved = response.is_transient = true;
    } else if (!has_new_key && (response.status == 400 || response.status == 403)) {
      // The key may have expired, which the answer to HEAD has no body to say.
      key_.forget();
      has_new_key = response.is_transient = true;
    } else {
      response.is_transient |= is_transient(error_code(response));
    }
  };
  HttpResponse response = send(task, [&] { return addressed(key, query, request); }, review);
  if (response.status == 404 && error_code(response) == "NoSuchBucket") fail(task, response);
  return response;
}

std::string S3Bucket::explain(const HttpResponse& response) const {
  std::string words = error_code(response);
  // The rest of the body may quote the request, with its token.
  if (!words.empty()) words += ": " + xml_text(parse_xml(response.body), "Message");
  if (words.empty() && response.status == 403) words = "access is denied";
  const std::scoped_lock lock(mutex_);
  if (response.status == 403 && signer_.id.empty()) words += "; no AWS credentials were found";
  return without_secret(without_secret(std::move(words), signer_.session_token), signer_.secret);
}

std::optional<ObjectInfo> S3Bucket::stat(std::string_view key) const {
  const Task task{"look at", key};
  HttpResponse response = call(task, key, {}, {.method = "HEAD"});
  if (response.status == 404) return std::nullopt;
  if (!response.is_ok()) fail(task, response);
  const std::optional<std::uint64_t> size = parse_decimal(response.header("content-length"));
  if (!size || response.header("etag").empty()) {
    response.failure = "the answer has no size or no ETag";
    fail(task, response);
  }
  return ObjectInfo{.size = *size,
                    .version = response.header("etag"),
                    .age = age_in(response, parse_http_time(response.header("last-modified")))};
}

HttpResponse S3Bucket::download(std::string_view key, std::string_view version,
                                HttpRequest request) const {
  if (!version.empty()) request.headers["if-match"] = version;
  return call({"read", key}, key, {}, request);
}

Bucket::Page S3Bucket::list_page(const PageRequest& request) const {
  const Task task{"list", request.prefix};
  Query query{{"list-type", "2"},
              {"prefix", std::string(request.prefix)},
              {"max-keys", std::to_string(request.most)},
              {"encoding-type", "url"}};
  if (request.depth == Depth::one_level) query["delimiter"] = "/";
  if (!request.token.empty()) query["continuation-token"] = request.token;
  HttpResponse response = call(task, "", query, {});
  if (!response.is_ok()) fail(task, response);

  const pugi::xml_document document = parse_xml(response.body);
  const pugi::xml_node xml = find_element(document, "ListBucketResult");
  const bool is_encoded = xml_text(xml, "EncodingType") == "url";
  const auto key_in = [&](const pugi::xml_node& element, std::string_view name) {
    return is_encoded ? percent_decode(xml_text(element, name)) : xml_text(element, name);
  };
  Page page;
  for (const pugi::xml_node object : xml.children("Contents")) {
    const double time = iso_time_in_seconds(xml_text(object, "LastModified"));
    page.entries.push_back({.name = key_in(object, "Key"),
                            .size = parse_decimal(xml_text(object, "Size")).value_or(0),
                            .modified = time,
                            .arrived = time});
  }
  for (const pugi::xml_node folder : xml.children("CommonPrefixes")) {
    page.entries.push_back({.name = key_in(folder, "Prefix"), .is_folder = true});
  }
  if (xml_text(xml, "IsTruncated") != "true") return page;
  page.next = xml_text(xml, "NextContinuationToken");
  if (page.next.empty()) {
    response.failure = "the listing is cut short, with no way to go on";
    fail(task, response);
  }
  return page;
}

void S3Bucket::put(std::string_view key, std::span<const Bytes> parts) {
  const Task task{"write", key};
  if (total_size(parts) <= kPartBytes) {
    const HttpResponse response =
        call(task, key, {}, {.method = "PUT", .body = {parts.begin(), parts.end()}});
    if (!response.is_ok()) fail(task, response);
    return;
  }
  for (int attempt = 1;; ++attempt) {
    const std::string id = start_upload(key);
    const HttpResponse end = upload(key, id, parts);
    if (end.is_ok()) return;
    abort_upload(key, id);
    // The upload is gone: aborted, or completed by an attempt whose answer was lost.
    if (end.status != 404 || attempt == kMostMultipartUploads) fail(task, end);
  }
}

class S3Bucket::Stream final : public Upload {
 public:
  Stream(S3Bucket& bucket, std::string_view key) : bucket_(bucket), key_(key) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() override {
    try {
      if (!id_.empty()) bucket_.abort_upload(key_, id_);
    } catch (const Error&) {
      return;  // The bucket's own rules expire it.
    }
  }

  void append(Bytes bytes) override {
    unsent_.insert(unsent_.end(), bytes.begin(), bytes.end());
    // The size is not known beforehand, so parts grow, until kMostParts of them hold 5 TB.
    if (unsent_.size() >= kPartBytes << (tags_.size() / (kMostParts / 8))) send_part();
  }

  void finish() override {
    if (id_.empty()) return bucket_.put(key_, std::array{Bytes(unsent_)});
    if (!unsent_.empty()) send_part();
    require(bucket_.complete_upload(key_, id_, tags_));
    id_.clear();
  }

 private:
  void send_part() {
    if (id_.empty()) id_ = bucket_.start_upload(key_);
    require(bucket_.upload_part(key_, id_, {unsent_}, tags_));
    unsent_.clear();
  }
  void require(const HttpResponse& response) const {
    if (!response.is_ok()) bucket_.fail({"write", key_}, response);
  }

  S3Bucket& bucket_;
  std::string key_;
  /// The id of the multipart upload; empty if none is under way.
  std::string id_;
  std::vector<std::string> tags_;
  std::vector<std::byte> unsent_;
};

std::unique_ptr<Upload> S3Bucket::begin_put(std::string_view key) {
  return std::make_unique<Stream>(*this, key);
}

HttpResponse S3Bucket::upload(std::string_view key, const std::string& id,
                              std::span<const Bytes> parts) {
  const std::size_t size = total_size(parts);
  const std::size_t part_bytes = std::max(kPartBytes, (size / kMostParts) + 1);
  std::vector<std::string> tags;
  for (std::size_t offset = 0; offset < size; offset += part_bytes) {
    HttpResponse response = upload_part(key, id, slice_of(parts, offset, part_bytes), tags);
    if (!response.is_ok()) return response;
  }
  return complete_upload(key, id, tags);
}

std::string S3Bucket::start_upload(std::string_view key) {
  const Task task{"write", key};
  const HttpResponse start = call(task, key, {{"uploads", ""}}, {.method = "POST"});
  if (!start.is_ok()) fail(task, start);
  return xml_text(parse_xml(start.body), "UploadId");
}

HttpResponse S3Bucket::upload_part(std::string_view key, const std::string& id,
                                   std::vector<Bytes> body, std::vector<std::string>& tags) {
  HttpResponse response =
      call({"write", key}, key, {{"partNumber", std::to_string(tags.size() + 1)}, {"uploadId", id}},
           {.method = "PUT", .body = std::move(body)});
  if (response.is_ok()) tags.push_back(response.header("etag"));
  return response;
}

HttpResponse S3Bucket::complete_upload(std::string_view key, const std::string& id,
                                       std::span<const std::string> tags) {
  pugi::xml_document document;
  pugi::xml_node parts = document.append_child("CompleteMultipartUpload");
  for (std::size_t index = 0; index < tags.size(); ++index) {
    pugi::xml_node part = parts.append_child("Part");
    part.append_child("PartNumber").text().set(index + 1);
    part.append_child("ETag").text().set(tags[index].c_str());
  }
  std::ostringstream text;
  document.save(text, "", pugi::format_raw | pugi::format_no_declaration);
  const std::string list = std::move(text).str();
  return call({"write", key}, key, {{"uploadId", id}},
              {.method = "POST",
               .headers = {{"content-type", "application/xml"}},
               .body = {bytes_of(list)}});
}

// Parts that are left behind cost money, but are not worth a second wait or a second error.
void S3Bucket::abort_upload(std::string_view key, const std::string& id) const {
  http().send(addressed(key, {{"uploadId", id}}, {.method = "DELETE"}));
}

std::optional<std::string> S3Bucket::put_if(std::string_view key, std::string_view text,
                                            std::string_view version) {
  const Task task{"write", key};
  HttpRequest request{.method = "PUT", .body = {bytes_of(text)}};
  request.headers[version.empty() ? "if-none-match" : "if-match"] = version.empty() ? "*" : version;
  const HttpResponse response = call(task, key, {}, request);
  if (response.status == 412 || (response.status == 404 && !version.empty())) return std::nullopt;
  if (!response.is_ok()) fail(task, response);
  return response.header("etag");
}

void S3Bucket::remove(std::string_view key) {
  const Task task{"remove", key};
  const HttpResponse response = call(task, key, {}, {.method = "DELETE"});
  if (!response.is_ok() && response.status != 404) fail(task, response);
}

}  // namespace holdfast
