#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/storage/cloud/http.h"
#include "core/storage/cloud/wire_text.h"

namespace holdfast {

struct AwsKey {
  /// Empty for anonymous access.
  std::string id;
  std::string secret;
  /// Empty for a long-term key.
  std::string session_token;
};

/// Adds SigV4's headers for S3, which cover the body and all other headers. The URL must have a
/// path, and be encoded by `percent_encode` and `to_query_string`.
void sign_for_s3(HttpRequest& request, const AwsKey& key, std::string_view region, WallTime now);

/// A JSON Web Token signed with RS256. Nothing unless `pem` is an RSA key without a password.
std::optional<std::string> signed_jwt(std::string_view header, std::string_view claims,
                                      std::string_view pem);

}  // namespace holdfast
