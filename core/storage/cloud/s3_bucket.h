#pragma once

#include <mutex>

#include "core/storage/cloud/aws_credentials.h"
#include "core/storage/cloud/bucket.h"

namespace holdfast {

/// A bucket of Amazon S3, or of a service that speaks its protocol.
class S3Bucket final : public Bucket {
 public:
  S3Bucket(BucketUrl url, const CloudEnvironment& environment, HttpLimits limits);
  /// Does not wait for credentials that are on their way.
  ~S3Bucket() override { cancel(); }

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

  /// Sends `request` to the object at `key`, or to the bucket if that is empty.
  HttpResponse call(Task task, std::string_view key, const Query& query,
                    const HttpRequest& request) const;
  HttpRequest addressed(std::string_view key, const Query& query, HttpRequest request) const;
  /// Whether `response` has led to a region, which all later requests go to.
  bool follow_to_region(const HttpResponse& response) const;
  /// Empty if the service does not say.
  std::string ask_for_region() const;
  /// Returns the response that completed the upload, or else the first that failed.
  HttpResponse upload(std::string_view key, const std::string& id, std::span<const Bytes> parts);
  std::string start_upload(std::string_view key);
  /// Adds the part's tag to `tags` if it gets through.
  HttpResponse upload_part(std::string_view key, const std::string& id, std::vector<Bytes> body,
                           std::vector<std::string>& tags);
  HttpResponse complete_upload(std::string_view key, const std::string& id,
                               std::span<const std::string> tags);
  void abort_upload(std::string_view key, const std::string& id) const;

  AwsEndpoints endpoints_;
  mutable Expiring<AwsKey> key_;
  mutable std::mutex mutex_;
  mutable std::string region_;
  /// The last key that signed, for `explain`.
  mutable AwsKey signer_;
};

}  // namespace holdfast
