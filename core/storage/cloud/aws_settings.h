#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/storage/cloud/environment.h"

namespace holdfast {

/// The profile that AWS_PROFILE names, or the default one, from AWS's two shared files.
class AwsProfile {
 public:
  /// Throws InputError if a file cannot be read, or a profile that was asked for is in neither.
  explicit AwsProfile(const CloudEnvironment& environment);

  const std::string& name() const { return name_; }
  /// A key that is indented under another is called "outer.inner".
  std::optional<std::string> operator[](const std::string& key) const;

 private:
  std::string name_;
  std::map<std::string, std::string> values_;
};

/// Where AWS's services are.
class AwsEndpoints {
 public:
  /// Throws InputError.
  AwsEndpoints(const CloudEnvironment& environment, const AwsProfile& profile);

  /// As configured. A bucket may turn out to be in another region.
  const std::string& region() const { return region_; }
  /// The bucket's URL, which a key follows after a "/".
  std::string s3(std::string_view bucket, std::string_view region) const;
  std::string sts() const;

 private:
  std::string region_;
  std::optional<std::string> s3_;
  std::optional<std::string> sts_;
  bool prefers_subdomains_ = false;
};

/// Whether `name` is safe to put in a host's name.
bool is_region_name(std::string_view name);

}  // namespace holdfast
