#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/base/error.h"
#include "core/net/job_key.h"
#include "core/net/net_options.h"
#include "core/net/socket.h"

namespace holdfast {

enum class Side : std::uint8_t { dialler = 1, acceptor = 2 };

/// Covers the handshake and the frames.
inline constexpr std::uint32_t kWireVersion = 2;
inline constexpr std::array<char, 8> kMagic{'H', 'O', 'L', 'D', 'F', 'A', 'S', 'T'};

/// Each end's first bytes. Every version keeps the size, the magic and the version where they are.
struct HandshakeHello {
  std::array<char, 8> magic = kMagic;
  std::uint32_t version = kWireVersion;
  Side side = Side::dialler;
  std::uint8_t wants_tls = 0;
  std::uint16_t reserved = 0;
  std::array<std::byte, 32> nonce{};
};
static_assert(sizeof(HandshakeHello) == 48);

/// Each end's second message. The digest also covers the name of its sender's build.
struct HandshakeProof {
  JobKey::Digest digest{};
  /// Padded with zeros.
  std::array<char, 32> build{};
};

class OtherBuild : public Error {
 public:
  using Error::Error;
};

class WrongKey : public Error {
 public:
  WrongKey() : Error("the peer has another job's key") {}
};

/// The two ends of a socket prove the job's key to each other:
///
///     dialler: hello    acceptor: hello    dialler: proof    acceptor: proof, or zeros
///
/// A proof signs both hellos, so it serves once, and nobody between the ends can hide a wish for
/// TLS. The dialler proves first, so one who only connects gets nothing to guess the key from.
/// Builds are compared here, since two of them may not be able to decode each other's messages.
class Handshake {
 public:
  /// `socket` and `options` must outlive it.
  Handshake(Socket& socket, Side side, const NetOptions& options);

  /// Goes as far as it can now, and reads no byte beyond its own. True once both ends have proved
  /// the key. Throws WrongKey, OtherBuild, or Error with whatever else is wrong with the peer.
  bool advance();

  bool has_peers_hello() const { return hello_bytes_ == sizeof(HandshakeHello); }

  /// Both ends agree on `needs_tls` and `tls_key`, once `advance` has returned true.
  bool needs_tls() const;
  JobKey::Digest tls_key() const { return sign("tls"); }

 private:
  bool receive_hello();
  bool receive_proof();
  void send(std::span<const std::byte> bytes);
  void send_proof();
  JobKey::Digest digest_for(Side prover, const HandshakeProof& proof) const;
  JobKey::Digest sign(std::string_view purpose) const;

  Socket& socket_;
  const JobKey& key_;
  HandshakeHello ours_;
  HandshakeHello theirs_;
  HandshakeProof our_proof_;
  HandshakeProof their_proof_;
  std::size_t hello_bytes_ = 0;
  std::size_t proof_bytes_ = 0;
};

}  // namespace holdfast
