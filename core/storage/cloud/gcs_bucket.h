#pragma once

#include <mutex>

#include "core/storage/cloud/bucket.h"
#include "core/storage/cloud/expiring.h"

namespace holdfast {

/// A bucket of Google Cloud Storage, through its JSON API.
class GcsBucket final : public Bucket {
 public:
  GcsBucket(BucketUrl url, const CloudEnvironment& environment, HttpLimits limits);
  /// Does not wait for credentials that are on their way.
  ~GcsBucket() override { cancel(); }

  std::optional<ObjectInfo> stat(std::string_view key) const override;
  void put(std::string_view key, std::span<const Bytes> parts) override;
  std::unique_ptr<Upload> begin_put(std::string_view key) override;
  std::optional<std::string> put_if(std::string_view key, std::string_view text,
                                    std::string_view version) override;
  void remove(std::string_view key) override;

 private:
  class Stream;

  Page list_page(const PageRequest& request) const override;
  HttpResponse download(std::string_view key, std::string_view version,
                        HttpRequest request) const override;
  std::string explain(const HttpResponse& response) const override;

  /// `api` is "", "/download" or "/upload". Without a key, it is the URL of all the objects.
  std::string url_of(std::string_view api, std::string_view key, const Query& query = {}) const;
  HttpResponse call(Task task, const HttpRequest& request) const;
  HttpResponse put_at_once(std::string_view key, std::span<const Bytes> parts, Query query);
  /// Returns the session's URL.
  std::string start_upload(std::string_view key);
  /// Sends `parts` as the bytes from `offset` on. Returns nothing once the service has kept parts
  /// that are not the last, or else the response that finished the upload or the last that failed.
  std::optional<HttpResponse> upload(const std::string& session, std::size_t offset,
                                     std::span<const Bytes> parts, bool are_last);

  std::string endpoint_;
  mutable Expiring<std::string> token_;
  mutable std::mutex mutex_;
  /// The last token that was sent, for `explain`.
  mutable std::string bearer_;
};

}  // namespace holdfast
