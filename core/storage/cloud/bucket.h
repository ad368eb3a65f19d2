#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/storage/cloud/http.h"
#include "core/storage/cloud/wire_text.h"
#include "core/storage/files.h"
#include "core/storage/url.h"

namespace holdfast {

/// Cloud Storage takes one write a second for a name. Repeated writes to one name are kept this far
/// apart.
inline constexpr Duration kRewriteEvery = std::chrono::milliseconds(1100);

struct ObjectInfo {
  std::uint64_t size = 0;
  /// An ETag or a generation.
  std::string version;
  /// The time since it was written, by the service's own clock and to a second or two.
  std::optional<Duration> age;
};

struct Object {
  ObjectInfo info;
  std::string text;
};

/// One bucket of either service. Calls block, retry within the client's limits, and may be made by
/// any thread. They throw InputError for what trying again cannot cure, and otherwise Error, such
/// as Outage, with the object's URL and never a secret.
class Bucket {
 public:
  enum class Depth : std::uint8_t { one_level, all_levels };

  virtual ~Bucket() = default;

  std::string locate(std::string_view key) const;

  /// Nothing if there is no such object.
  virtual std::optional<ObjectInfo> stat(std::string_view key) const = 0;
  std::optional<std::string> get(std::string_view key) const;
  /// The object as it is now. The bucket must outlive the result.
  std::unique_ptr<ReadableFile> open(std::string_view key) const;
  /// For a small object: its text together with that text's version.
  std::optional<Object> get_versioned(std::string_view key) const;
  /// Fills `into`. False if the object is gone, or is no longer at `version` where one is given.
  [[nodiscard]] bool read(std::string_view key, std::string_view version, std::uint64_t offset,
                          std::span<std::byte> into) const;

  /// What begins with `prefix`, sorted and named without it. The empty objects that consoles make
  /// for folders are left out, except from `all_levels`.
  std::vector<FileEntry> list(std::string_view prefix, Depth depth) const;
  bool has_any(std::string_view prefix) const;

  /// A reader sees the old object or the whole new one.
  virtual void put(std::string_view key, std::span<const Bytes> parts) = 0;
  /// As `put`, but with one part in memory at a time. If the service loses the upload, it fails.
  virtual std::unique_ptr<Upload> begin_put(std::string_view key) = 0;
  /// Writes only over `version`, or if that is empty only where there is no object, and returns the
  /// new version. Nothing may also mean that an earlier attempt of this very call got through.
  virtual std::optional<std::string> put_if(std::string_view key, std::string_view text,
                                            std::string_view version) = 0;
  /// Does nothing if there is no such object.
  virtual void remove(std::string_view key) = 0;

  /// Makes all calls, present and future, fail within a second.
  void cancel() {
    http_.cancel();
    credentials_http_.cancel();
  }

 protected:
  struct Page {
    /// Named by whole keys; a folder's ends with "/".
    std::vector<FileEntry> entries;
    /// Empty on the last page.
    std::string next;
  };
  struct PageRequest {
    std::string_view prefix;
    Depth depth = Depth::one_level;
    std::string token;
    int most = 1000;
  };
  /// What is being done, as in "cannot `verb` `key`".
  struct Task {
    std::string_view verb;
    std::string_view key;
  };

  Bucket(BucketUrl url, const CloudEnvironment& environment, HttpLimits limits);

  const std::string& name() const { return url_.bucket; }
  const HttpClient& http() const { return http_; }
  /// Has the usual limits, however short the bucket's own are, since a token may be slow to come.
  const HttpClient& credentials_http() const { return credentials_http_; }
  /// Adds what was being done to the message of any Error from `make`, which fetches credentials.
  HttpResponse send(Task task, const std::function<HttpRequest()>& make,
                    const std::function<void(HttpResponse&)>& review) const;
  [[noreturn]] void fail(Task task, const HttpResponse& response) const;
  static std::optional<Duration> age_in(const HttpResponse& response,
                                        std::optional<WallTime> written);

 private:
  virtual Page list_page(const PageRequest& request) const = 0;
  /// Sends `request`, which lacks only its URL and what pins `version`.
  virtual HttpResponse download(std::string_view key, std::string_view version,
                                HttpRequest request) const = 0;
  /// The service's own words on a failure.
  virtual std::string explain(const HttpResponse& response) const = 0;

  bool read_range(std::string_view key, std::string_view version, std::uint64_t offset,
                  std::span<std::byte> into) const;

  BucketUrl url_;
  HttpClient http_;
  HttpClient credentials_http_;
};

/// Makes no request. Throws InputError if the service's settings are wrong.
std::unique_ptr<Bucket> open_bucket(const BucketUrl& url, const CloudEnvironment& environment,
                                    HttpLimits limits);

}  // namespace holdfast
