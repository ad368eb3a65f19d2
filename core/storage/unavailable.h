#pragma once

#include <string>

#include "core/base/error.h"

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

/// The model directory is no longer this job's.
class DirectoryLost : public Error {
 public:
  explicit DirectoryLost(const std::string& location)
      : Error("the model directory " + location + " was removed, or taken by another job") {}
};

}  // namespace holdfast
