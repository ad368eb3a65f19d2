#pragma once

#include "core/storage/cloud/aws_settings.h"
#include "core/storage/cloud/expiring.h"
#include "core/storage/cloud/signing.h"

namespace holdfast {

/// From the first source that is set up, in the order of docs/buckets.md, or else anonymous. Throws
/// InputError for a source that is wrong or not supported, and Error for one that does not answer.
Expiring<AwsKey>::Fetched fetch_aws_key(const CloudEnvironment& environment,
                                        const HttpClient& http);

/// Whether the URL of a container's credentials is one that its token may be sent to.
bool is_container_endpoint(std::string_view url);

}  // namespace holdfast
