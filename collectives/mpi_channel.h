#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "core/base/buffer.h"

namespace holdfast {

/// Frames between the ranks of MPI_COMM_WORLD: a message and a payload, whole and in order. No call
/// blocks, and data moves only during `poll`.
///
/// The caller has initialized MPI, with MPI_THREAD_SERIALIZED if these calls come from another
/// thread, and makes no other MPI call while the channel lives. From then on MPI_COMM_WORLD returns
/// its errors, which are thrown as Error. MPI reports no dead peer: frames to one stay under way.
class MpiChannel {
 public:
  struct Receiver {
    /// Gives the memory for a payload of `floats` that `rank` is about to send after `message`.
    std::function<std::shared_ptr<Buffer>(int rank, std::span<const std::byte> message,
                                          std::size_t floats)>
        buffer_for;
    std::function<void(int rank, std::span<const std::byte> message, const Payload& payload)> take;
  };

  MpiChannel() = default;
  MpiChannel(const MpiChannel&) = delete;
  MpiChannel& operator=(const MpiChannel&) = delete;
  MpiChannel(MpiChannel&&) = delete;
  MpiChannel& operator=(MpiChannel&&) = delete;
  /// MPI cannot take back a transfer, so the memory of those under way is never freed.
  virtual ~MpiChannel() = default;

  /// Copies `message`, and holds `payload`, which MPI reads in place, until it has left. A frame
  /// for a rank that has closed is dropped.
  virtual void send(int rank, std::span<const std::byte> message, Payload payload) = 0;
  /// True if any frame has begun to arrive, has arrived or has left.
  virtual bool poll() = 0;

  /// Has every rank that it has talked with stop sending to it. Open MPI 4.1 may spin for ever in a
  /// rank that writes to one that has finalized, so call this first, and poll until `is_closed`.
  virtual void close() = 0;
  virtual bool is_closed() const = 0;

  virtual bool is_receiving() const = 0;
  virtual bool is_sending() const = 0;
};

/// Throws Error.
std::unique_ptr<MpiChannel> open_mpi_channel(MpiChannel::Receiver receiver);

}  // namespace holdfast
