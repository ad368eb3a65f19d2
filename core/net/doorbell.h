#pragma once

#include "core/base/file_descriptor.h"

namespace holdfast {

/// Lets any thread wake one that polls: an eventfd that is readable from `ring` until `silence`.
class Doorbell {
 public:
  Doorbell();

  const FileDescriptor& file() const { return file_; }
  void ring() const;
  void silence() const;

 private:
  FileDescriptor file_;
};

}  // namespace holdfast
