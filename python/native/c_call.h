#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "report/json.h"

// The Python package calls this library through ctypes, so it depends on no version of Python or
// PyTorch. Every function but four in slice_rows.cc has the form
//
//     extern "C" char* holdfast_NAME(const char* arguments);
//
// Its arguments are a JSON object, in which memory is given by its address. Its answer is
// {"value": ...} or {"error": "...", "is_input": true}, with "is_outage" for an Outage, and goes
// back to `holdfast_free`. The GIL is released during a call.

namespace holdfast {

/// The answer to a call that `body` serves. It never throws.
char* answer(const char* arguments, const std::function<Json(const Json&)>& body) noexcept;

/// The object, or function, at an address that Python has given.
template <class Type>
Type* pointer_in(const Json& address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<Type*>(address.get<std::uintptr_t>());
}

inline std::uintptr_t address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

/// A path need not be UTF-8, so it comes as a list of bytes.
inline std::string path_in(const Json& bytes) {
  const auto path = bytes.get<std::vector<unsigned char>>();
  return {path.begin(), path.end()};
}

}  // namespace holdfast
