#include "core/base/error.h"

#include <fmt/core.h>

#include <sys/resource.h>
#include <cerrno>
#include <cstdlib>
#include <new>
#include <system_error>

namespace holdfast {

namespace {

/// Empty if the resource has no limit.
std::string describe_ulimit(int resource, char option, std::string_view unit) {
  rlimit limit{};
  if (::getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return "";
  return fmt::format(" (ulimit -{} allows {}{})", option, limit.rlim_cur, unit);
}

/// The limits of this process that can cause the error `code`.
std::string limits_behind(int code) {
  if (code == EMFILE) return describe_ulimit(RLIMIT_NOFILE, 'n', "");
  if (code == EFBIG) return describe_ulimit(RLIMIT_FSIZE, 'f', " bytes");
  if (code != ENOMEM) return "";
  return describe_ulimit(RLIMIT_AS, 'v', " bytes") + describe_ulimit(RLIMIT_DATA, 'd', " bytes");
}

}  // namespace

std::string with_errno(std::string_view what) {
  const int code = errno;
  return fmt::format("{}: {}{}", what, std::generic_category().message(code), limits_behind(code));
}

std::string message_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::bad_alloc&) {
    return "out of memory" + limits_behind(ENOMEM);
  } catch (const std::system_error& caught) {
    // This is all that the standard library says of a thread that it cannot start.
    if (caught.code() == std::errc::resource_unavailable_try_again) {
      return fmt::format(
          "{} (threads are limited by ulimit -u, -v and -d, and a cgroup's pids.max)",
          caught.what());
    }
    return caught.what() + limits_behind(caught.code().value());
  } catch (const std::exception& caught) {
    return caught.what();
  }
}

std::string bad_input_or_rethrow(const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const InputError& bad_input) {
    return bad_input.what();
  }
  return {};
}

void abort_on_bug(const char* invariant, const char* file, int line) {
  fmt::print(stderr, "holdfast: bug at {}:{}: expected that {}\n", file, line, invariant);
  std::abort();
}

}  // namespace holdfast
