#pragma once

#include <string_view>

#include "core/http/options.h"

namespace holdfast {

/// {"error": MESSAGE}, whatever bytes the message holds.
WebResponse error_response(HttpStatus status, std::string_view message);

/// An error that names the flag that raises every limit on a request's size.
HttpError too_large(std::string_view what);

/// For a request that has been abandoned. If its client is there to read it, the server is
/// stopping.
HttpError abandoned_error();

inline constexpr HttpWording kServeWording{
    .error_response = error_response,
    .foreign_host = "ask for localhost, or serve with --host ADDRESS",
    .body_bytes_hint = "; send less, or raise the server's --max-request-mb",
    .connections_hint = " (--max-connections)"};

}  // namespace holdfast
