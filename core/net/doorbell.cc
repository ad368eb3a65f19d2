#include "core/net/doorbell.h"

#include <sys/eventfd.h>

#include "core/base/error.h"

namespace holdfast {

Doorbell::Doorbell() : file_(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  if (!file_) throw Error(with_errno("cannot make an event descriptor"));
}

void Doorbell::ring() const { ::eventfd_write(file_.get(), 1); }

void Doorbell::silence() const {
  eventfd_t rings = 0;
  ::eventfd_read(file_.get(), &rings);
}

}  // namespace holdfast
