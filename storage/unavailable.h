#pragma once

#include "base/error.h"

namespace holdfast {

/// A service would not answer. That says nothing against the file that was asked for.
class Unavailable : public Error {
 public:
  using Error::Error;
};

}  // namespace holdfast
