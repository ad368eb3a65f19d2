#include "core/base/error.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace holdfast {

std::string with_errno(std::string_view what) {
  const int code = errno;
  return fmt::format("{}: {}", what, std::generic_category().message(code));
}

std::string message_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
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
