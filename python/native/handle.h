#pragma once

#include <memory>

#include "python/native/c_call.h"

namespace holdfast {

/// An object that Python owns, and gives back to `holdfast_release`.
class Handle {
 public:
  virtual ~Handle() = default;
};

/// Long work that `holdfast_advance` does a little at a time, so that Python sees Ctrl-C between.
class SteppedWork : public Handle {
 public:
  /// Null until the work is done, and then its result.
  virtual Json advance() = 0;
};

inline std::uintptr_t hand_over(std::unique_ptr<Handle> handle) {
  return address_of(handle.release());
}

template <class Type>
Type& handle_in(const Json& address) {
  return dynamic_cast<Type&>(*pointer_in<Handle>(address));
}

}  // namespace holdfast
