#include "core/base/buffer.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <new>

#include "core/base/error.h"
#include "core/base/pages.h"

namespace holdfast {
namespace {

std::align_val_t alignment_for(std::size_t bytes) {
  return std::align_val_t{bytes < kHugePageBytes ? 64 : kHugePageBytes};
}

}  // namespace

Buffer::Buffer(std::size_t count, Memory memory) {
  if (count == 0) return;
  const std::size_t bytes = count * sizeof(float);
  if (memory == Memory::heap) {
    void* start = ::operator new(bytes, alignment_for(bytes), std::nothrow);
    if (start == nullptr) {
      errno = ENOMEM;
      throw Error(with_errno(fmt::format("cannot allocate {} bytes", bytes)));
    }
    // Only the huge pages that the buffer fills, so that none is wasted.
    const std::size_t huge_bytes = bytes / kHugePageBytes * kHugePageBytes;
    if (huge_bytes > 0) ::madvise(start, huge_bytes, MADV_HUGEPAGE);
    values_ = {static_cast<float*>(start), count};
  } else {
    file_ = FileDescriptor(::memfd_create("holdfast", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    // The seal lets a reader trust the size: a file that shrank would kill it with SIGBUS.
    if (!file_ || ::ftruncate(file_.get(), static_cast<off_t>(bytes)) != 0 ||
        ::fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
      throw Error(with_errno(fmt::format("cannot make {} bytes of shared memory", bytes)));
    }
    map(count, PROT_READ | PROT_WRITE);
  }
  std::ranges::fill(values_, 0.0F);
}

Buffer::Buffer(FileDescriptor file) : file_(std::move(file)) {
  struct stat status{};
  const int seals = ::fcntl(file_.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(file_.get(), &status) != 0) {
    throw Error("a peer sent a file that is not sealed shared memory");
  }
  map(static_cast<std::size_t>(status.st_size) / sizeof(float), PROT_READ);
}

void Buffer::map(std::size_t count, int protection) {
  const std::size_t bytes = count * sizeof(float);
  // A reader often wants a small part of a peer's buffer, so only the owner maps every page.
  const int flags = MAP_SHARED | ((protection & PROT_WRITE) != 0 ? MAP_POPULATE : 0);
  void* start = ::mmap(nullptr, bytes, protection, flags, file_.get(), 0);
  if (start == MAP_FAILED) {
    throw Error(with_errno(fmt::format("cannot map {} bytes of shared memory", bytes)));
  }
  values_ = {static_cast<float*>(start), count};
}

Buffer::~Buffer() {
  if (file_) {
    ::munmap(values_.data(), values_.size_bytes());
  } else if (!owner_) {
    ::operator delete(values_.data(), alignment_for(values_.size_bytes()));
  }
}

std::shared_ptr<Buffer> BufferPool::take_free() {
  for (const std::shared_ptr<Buffer>& buffer : buffers_) {
    if (buffer.use_count() == 1) return buffer;
  }
  return nullptr;
}

std::shared_ptr<Buffer> BufferPool::take() {
  if (std::shared_ptr<Buffer> buffer = take_free()) return buffer;
  return buffers_.emplace_back(make_());
}

void BufferPool::reserve(std::size_t buffers) {
  while (buffers_.size() < buffers) buffers_.push_back(make_());
}

std::shared_ptr<Buffer> ElasticPool::take(std::size_t count) {
  auto free = std::ranges::find(buffers_, 1, &std::shared_ptr<Buffer>::use_count);
  if (free != buffers_.end() && (*free)->values().size() >= count) return *free;
  constexpr std::size_t kPageFloats = 1024;
  auto buffer = make_(count + (count / 4) + kPageFloats);
  return free == buffers_.end() ? buffers_.emplace_back(std::move(buffer)) : *free = buffer;
}

}  // namespace holdfast
