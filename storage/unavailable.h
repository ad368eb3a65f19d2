#pragma once

#include "base/error.h"

namespace holdfast {

// Failures that say nothing against the file that was asked for.

/// A service or a disk would not answer.
class Unavailable : public Error {
 public:
  using Error::Error;
};

/// A service has turned the request down, as for want of rights.
class Refused : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace holdfast
