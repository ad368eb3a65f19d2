#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <vector>

#include "core/base/buffer.h"
#include "core/base/clock.h"

namespace holdfast {

/// Shared-memory buffers for one link's incoming payloads, whose sizes may vary. As in BufferPool,
/// one is free when nobody else points to it, and all those pointers belong to one thread.
class ReceivePool {
 public:
  static constexpr Duration kKeepUnused = std::chrono::seconds(30);

  /// A free buffer of at least `count` floats and not many more, or a new one.
  std::shared_ptr<Buffer> take(std::size_t count);
  /// Frees the buffers that the calls of the last kKeepUnused have all found unused.
  void trim(Instant now);

 private:
  struct Entry {
    std::shared_ptr<Buffer> buffer;
    bool was_taken = true;
    Instant last_used;
  };

  std::vector<Entry> entries_;
};

}  // namespace holdfast
