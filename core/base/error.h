#pragma once

#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>

namespace holdfast {

/// A failure that may pass: a full disk, a lost peer. The message is written for the user and names
/// its subject.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Bad usage, job file or data: trying again cannot help. Before step 1 it means exit status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// "`what`: No such file or directory", for the `errno` of the call that just failed.
std::string with_errno(std::string_view what);

/// The message of a caught exception.
std::string message_of(const std::exception_ptr& error);

/// The message of an InputError, or empty if `error` is null. Any other error is rethrown.
std::string bad_input_or_rethrow(const std::exception_ptr& error);

[[noreturn]] void abort_on_bug(const char* invariant, const char* file, int line);

/// Aborts, in every build, if an invariant is broken. For bugs only, never for input.
inline void expect(bool holds, const char* invariant, const char* file = __builtin_FILE(),
                   int line = __builtin_LINE()) {
  if (!holds) [[unlikely]] {
    abort_on_bug(invariant, file, line);
  }
}

}  // namespace holdfast
