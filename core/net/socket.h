#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/base/clock.h"
#include "core/base/file_descriptor.h"
#include "core/net/endpoint.h"
#include "core/net/stream.h"

namespace holdfast {

/// A stream socket of `endpoint`'s family that neither blocks nor survives exec; or none, with
/// `errno` set.
FileDescriptor open_socket(const Endpoint& endpoint);

/// For options that only tune a socket, so that one which the kernel lacks is no failure.
void set_option(const FileDescriptor& socket, int level, int option, int value);

/// A connected socket, TCP or Unix. It never raises SIGPIPE.
class Socket final : public Stream {
 public:
  /// A TCP socket breaks once the peer's host has been silent for `timeout`. Throws Error if `file`
  /// is no longer connected.
  Socket(FileDescriptor file, Duration timeout);

  const FileDescriptor& file() const { return file_; }
  const Endpoint& near_end() const { return near_end_; }
  const Endpoint& far_end() const { return far_end_; }
  bool is_local() const { return near_end_.family() == AF_UNIX; }

  /// Allows a few reads; later ones find nothing. So a busy peer cannot starve the others.
  void begin_turn();
  /// Until this call the kernel discards the descriptors that the peer sends.
  void trust_peer() { takes_descriptors_ = is_local(); }

  std::size_t read(std::span<std::byte> into) override;
  FileDescriptor take_descriptor() override;
  std::size_t write(std::span<const iovec> parts, std::span<const int> descriptors) override;
  std::size_t write(std::span<const std::byte> bytes);
  bool flush() override { return true; }

  /// `how` is that of shutdown(2).
  void shut_down(int how);
  /// Whether the peer's kernel has all that was written, so that closing now can lose nothing.
  bool is_delivered() const;

 private:
  void keep_descriptors(msghdr& message);

  FileDescriptor file_;
  Endpoint near_end_;
  Endpoint far_end_;
  int reads_left_ = 0;
  bool takes_descriptors_ = false;
  std::vector<FileDescriptor> descriptors_;
};

}  // namespace holdfast
