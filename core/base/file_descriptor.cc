#include "core/base/file_descriptor.h"

#include <unistd.h>

namespace holdfast {

FileDescriptor::~FileDescriptor() {
  if (number_ >= 0) ::close(number_);
}

}  // namespace holdfast
