#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <span>

#include "core/base/file_descriptor.h"

namespace holdfast {

/// The most descriptors that go with one write.
inline constexpr std::size_t kMaxDescriptorsPerWrite = 16;

/// Bytes in both directions. No call blocks, and each throws Error if the connection is lost.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Returns how many bytes it read. Zero means: wait until the socket is readable.
  virtual std::size_t read(std::span<std::byte> into) = 0;
  /// The oldest descriptor received and not yet taken, or none. A descriptor arrives no later than
  /// the bytes that it was written with.
  virtual FileDescriptor take_descriptor() = 0;

  /// Returns how many bytes it took. If it took any, it took all of `descriptors`.
  virtual std::size_t write(std::span<const iovec> parts, std::span<const int> descriptors) = 0;
  /// Whether all that `write` took has now gone to the kernel.
  virtual bool flush() = 0;
};

}  // namespace holdfast
