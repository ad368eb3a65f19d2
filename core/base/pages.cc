#include "core/base/pages.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include "core/base/error.h"

namespace holdfast {

Pages::Pages(std::size_t bytes, std::size_t dense_bytes) {
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw Error(with_errno(fmt::format("cannot allocate {} bytes", bytes)));
  bytes_ = {static_cast<std::byte*>(start), bytes};
  // Huge pages begin after the start, so that a mapping which stays small costs little.
  if (dense_bytes > kHugePageBytes)
    ::madvise(&bytes_[kHugePageBytes / 2], dense_bytes - (kHugePageBytes / 2), MADV_HUGEPAGE);
}

Pages::~Pages() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

}  // namespace holdfast
