#pragma once

#include <exception>

namespace holdfast {

/// Whether `error` is a `Kind`, or derives from it. False if it is null.
template <class Kind>
bool is_error_of(const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
    return false;
  } catch (const Kind&) {
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace holdfast
