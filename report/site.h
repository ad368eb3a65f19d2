#pragma once

#include <string_view>

#include "report/dashboard.h"
#include "report/page_server.h"

namespace holdfast {

/// What the master serves at `path`. It is unhealthy once it has been silent for `timeout`.
PageReply answer_from(const Dashboard& dashboard, std::string_view path, Duration timeout);

}  // namespace holdfast
