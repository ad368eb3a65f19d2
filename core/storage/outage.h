#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "core/storage/unavailable.h"

namespace holdfast {

/// A bucket, or the server of its credentials, has failed for as long as a request is retried. That
/// is no fault of the job's, so it is never bad input and never a crash: a job waits on, and what
/// has to give up exits with kStopped.
class Outage : public Unavailable {
 public:
  explicit Outage(std::string_view what) : Unavailable(marked_as_outage(what)) {}

  /// `what` with a last clause that `tells_of_outage` looks for.
  static std::string marked_as_outage(std::string_view what);
};

/// For a failure that has come from another process, or through Python, as text.
bool tells_of_outage(std::string_view report);

/// False if `error` is null.
bool is_outage(const std::exception_ptr& error);

/// For a handler that is about to blame `error` on the user's input, or to do without what failed.
void pass_on_outage(const Error& error);

}  // namespace holdfast
