#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/base/awake_clock.h"
#include "core/base/buffer.h"

// All that the project asks of NCCL. It lives in a module that these functions load, and the tests
// emulate it. Every call blocks, and throws Error if NCCL fails or cannot be loaded.

namespace holdfast {

/// Ends a call with an Error: at the deadline, or soon after another thread has set the flag.
struct NcclWait {
  Instant deadline;
  std::shared_ptr<const std::atomic<bool>> is_aborted;
  /// The clock of `deadline`. The module has none of its own.
  Instant (*now)() = awake_now;
};

struct NcclMember {
  /// One member makes it and gives it to the others. It must live until they have all connected.
  std::vector<std::byte> ticket;
  std::size_t rank = 0;
  std::size_t members = 0;
  /// The ordinal of its GPU. No two members may have the same GPU.
  std::uint32_t gpu = 0;
};

/// Runs of a GPU's memory that are not empty. Between two members they match in order and length.
struct NcclTransfers {
  struct Run {
    std::size_t member = 0;
    Payload values;
  };
  std::vector<Run> sends;
  /// The transfer writes into these runs.
  std::vector<Run> receives;
};

/// For one thread at a time. After a failure it is of no more use. Destroying it does not block:
/// NCCL, which may hang, is ended on a thread of its own, which holds the runs until then.
class NcclCommunicator {
 public:
  virtual ~NcclCommunicator() = default;

  /// The GPU must have finished writing the sends and reading the receives. If another member has
  /// given up, this may return and leave garbage.
  virtual void transfer(NcclTransfers transfers, const NcclWait& wait) = 0;
};

std::vector<std::byte> make_nccl_ticket();
/// Returns once it has a connection to every other member.
std::unique_ptr<NcclCommunicator> connect_nccl(const NcclMember& member, const NcclWait& wait);

}  // namespace holdfast
