#pragma once

#include <openssl/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "core/net/handshake.h"
#include "core/net/job_key.h"
#include "core/net/socket.h"
#include "core/net/stream.h"

namespace holdfast {

/// TLS 1.3 under a pre-shared key, without certificates. OpenSSL sees only memory, so many records
/// pass in one system call.
class TlsStream final : public Stream {
 public:
  /// `socket` must outlive the stream. Throws Error if OpenSSL refuses.
  TlsStream(Socket& socket, Side side, const JobKey::Digest& key);
  TlsStream(const TlsStream&) = delete;
  TlsStream& operator=(const TlsStream&) = delete;
  TlsStream(TlsStream&&) = delete;
  TlsStream& operator=(TlsStream&&) = delete;
  ~TlsStream() override;

  /// Takes TLS's own handshake as far as it can go now. True once reads and writes may begin.
  bool establish();

  std::size_t read(std::span<std::byte> into) override;
  FileDescriptor take_descriptor() override { return {}; }
  std::size_t write(std::span<const iovec> parts, std::span<const int> descriptors) override;
  bool flush() override;

 private:
  struct Free {
    void operator()(SSL* ssl) const;
    void operator()(BIO* bio) const;
  };

  /// Passes input to OpenSSL after its call returned `result`. True if the call is worth a retry.
  bool feed(int result);
  std::size_t encrypt(std::span<const std::byte> bytes);

  Socket& socket_;
  /// OpenSSL's callbacks point here.
  JobKey::Digest key_;
  std::unique_ptr<SSL, Free> ssl_;
  /// The socket's end of a pair of memory buffers.
  std::unique_ptr<BIO, Free> wire_;
  std::uint64_t bytes_under_key_ = 0;
};

}  // namespace holdfast
