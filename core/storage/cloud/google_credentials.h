#pragma once

#include <string>

#include "core/storage/cloud/expiring.h"
#include "core/storage/cloud/http.h"

namespace holdfast {

/// An access token from the first source that is set up, in the order of docs/buckets.md, or else
/// an empty one. Throws InputError for a source that is wrong or not supported, and Error for one
/// that does not answer.
Expiring<std::string>::Fetched fetch_google_token(const CloudEnvironment& environment,
                                                  const HttpClient& http);

}  // namespace holdfast
