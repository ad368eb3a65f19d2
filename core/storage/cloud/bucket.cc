#include "core/storage/cloud/bucket.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/hash.h"
#include "core/storage/cloud/gcs_bucket.h"
#include "core/storage/cloud/s3_bucket.h"
#include "core/storage/outage.h"

namespace holdfast {
namespace {

/// A broken connection loses at most this much of a download.
constexpr std::size_t kMostBytesInARead = std::size_t{32} << 20U;

class OpenObject final : public ReadableFile {
 public:
  OpenObject(const Bucket& bucket, std::string key, ObjectInfo info)
      : bucket_(bucket), key_(std::move(key)), info_(std::move(info)) {}

  std::uint64_t size() const override { return info_.size; }

  void read(std::uint64_t offset, std::span<std::byte> bytes) const override {
    if (bucket_.read(key_, info_.version, offset, bytes)) return;
    throw InputError(bucket_.locate(key_) + " was replaced or removed while it was being read");
  }

  std::uint64_t version() const override { return hash_text(info_.version); }

 private:
  const Bucket& bucket_;
  std::string key_;
  ObjectInfo info_;
};

}  // namespace

Bucket::Bucket(BucketUrl url, const CloudEnvironment& environment, HttpLimits limits)
    : url_(std::move(url)),
      http_(limits, environment),
      credentials_http_(HttpLimits::of(environment), environment) {}

std::string Bucket::locate(std::string_view key) const {
  return key.empty() ? url_.root() : fmt::format("{}/{}", url_.root(), key);
}

HttpResponse Bucket::send(Task task, const std::function<HttpRequest()>& make,
                          const std::function<void(HttpResponse&)>& review) const {
  const auto message = [&](const Error& error) {
    return fmt::format("cannot {} {}: {}", task.verb, locate(task.key), error.what());
  };
  try {
    return http_.send_with_retries(make, review);
  } catch (const InputError& error) {
    throw Refused(message(error));
  } catch (const Error& error) {
    throw Outage(message(error));
  }
}

void Bucket::fail(Task task, const HttpResponse& response) const {
  throw_http_error(fmt::format("cannot {} {}", task.verb, locate(task.key)), response,
                   explain(response));
}

std::optional<Duration> Bucket::age_in(const HttpResponse& response,
                                       std::optional<WallTime> written) {
  // Cuts a Date header that was sent twice down to its first value.
  constexpr std::size_t kDateLength = std::string_view("Sun, 01 Mar 2026 12:00:00 GMT").size();
  const std::optional<WallTime> now =
      parse_http_time(response.header("date").substr(0, kDateLength));
  if (!now || !written) return std::nullopt;
  return *now - *written;
}

std::unique_ptr<ReadableFile> Bucket::open(std::string_view key) const {
  std::optional<ObjectInfo> info = key.empty() ? std::nullopt : stat(key);
  if (!info) throw InputError(fmt::format("cannot open {}: there is no such object", locate(key)));
  return std::make_unique<OpenObject>(*this, std::string(key), std::move(*info));
}

std::optional<std::string> Bucket::get(std::string_view key) const {
  HttpResponse response = download(key, "", {});
  if (response.status == 404) return std::nullopt;
  if (!response.is_ok()) fail({"read", key}, response);
  return std::move(response.body);
}

std::optional<Object> Bucket::get_versioned(std::string_view key) const {
  for (Backoff backoff = http_.backoff();;) {
    const std::optional<ObjectInfo> info = stat(key);
    if (!info) return std::nullopt;
    HttpResponse response = download(key, info->version, {});
    if (response.is_ok()) return Object{.info = *info, .text = std::move(response.body)};
    if (response.status != 404 && response.status != 412) fail({"read", key}, response);
    if (!backoff.pause())
      throw Error(fmt::format("cannot read {}: it keeps changing", locate(key)));
  }
}

bool Bucket::read(std::string_view key, std::string_view version, std::uint64_t offset,
                  std::span<std::byte> into) const {
  for (std::size_t done = 0; done < into.size(); done += kMostBytesInARead) {
    const auto range = into.subspan(done, std::min(kMostBytesInARead, into.size() - done));
    if (!read_range(key, version, offset + done, range)) return false;
  }
  return true;
}

bool Bucket::read_range(std::string_view key, std::string_view version, std::uint64_t offset,
                        std::span<std::byte> into) const {
  const std::uint64_t end = offset + into.size();
  for (Backoff backoff = http_.backoff();;) {
    HttpResponse response = download(
        key, version,
        {.headers = {{"range", fmt::format("bytes={}-{}", offset, end - 1)}}, .into = into});
    if (response.status == 404 || response.status == 412) return false;
    const std::string range = response.header("content-range");
    const std::optional<std::uint64_t> size = parse_decimal(range.substr(range.find('/') + 1));
    if (response.status == 416 || (response.is_ok() && size && *size < end)) {
      throw Error(fmt::format("cannot read {}: it has fewer than the {} bytes that are needed",
                              locate(key), end));
    }
    if (!response.is_ok()) fail({"read", key}, response);
    if (range.empty() ? offset != 0 : !range.starts_with(fmt::format("bytes {}-", offset))) {
      response.failure = "the server sent another range than was asked for";
      fail({"read", key}, response);
    }
    if (response.received == into.size()) return true;
    if (!backoff.pause()) {
      throw Outage(fmt::format("cannot read {}: the server sent {} of {} bytes", locate(key),
                               response.received, into.size()));
    }
  }
}

std::vector<FileEntry> Bucket::list(std::string_view prefix, Depth depth) const {
  std::vector<FileEntry> entries;
  PageRequest request{.prefix = prefix, .depth = depth};
  do {
    Page page = list_page(request);
    for (FileEntry& entry : page.entries) {
      if (!entry.name.starts_with(prefix)) continue;
      entry.name.erase(0, prefix.size());
      if (entry.is_folder && entry.name.ends_with('/')) entry.name.pop_back();
      if (!entry.name.empty() || depth == Depth::all_levels) entries.push_back(std::move(entry));
    }
    if (!page.next.empty() && page.next == request.token) {
      throw Error(fmt::format("cannot list {}: the server repeats a page", locate(prefix)));
    }
    request.token = std::move(page.next);
  } while (!request.token.empty());

  // A folder may come on two pages, and an object may have its name: then it is the object.
  std::ranges::sort(entries, {},
                    [](const FileEntry& entry) { return std::tie(entry.name, entry.is_folder); });
  entries.erase(std::ranges::unique(entries, {}, &FileEntry::name).begin(), entries.end());
  return entries;
}

bool Bucket::has_any(std::string_view prefix) const {
  const Page page = list_page({.prefix = prefix, .depth = Depth::all_levels, .most = 1});
  // A page may be empty and yet not the last.
  return !page.entries.empty() || (!page.next.empty() && !list(prefix, Depth::one_level).empty());
}

std::unique_ptr<Bucket> open_bucket(const BucketUrl& url, const CloudEnvironment& environment,
                                    HttpLimits limits) {
  if (url.scheme == "gs") return std::make_unique<GcsBucket>(url, environment, limits);
  return std::make_unique<S3Bucket>(url, environment, limits);
}

}  // namespace holdfast
