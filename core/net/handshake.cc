#include "core/net/handshake.h"

#include <fmt/core.h>
#include <openssl/crypto.h>

#include <string>

namespace holdfast {
namespace {

bool wants_tls(const Socket& socket, NetOptions::Encryption encryption) {
  if (socket.is_local() || encryption == NetOptions::Encryption::never) return false;
  return encryption == NetOptions::Encryption::always ||
         crosses_hosts(socket.near_end(), socket.far_end());
}

std::string_view text_of(const HandshakeHello& hello) {
  return {reinterpret_cast<const char*>(&hello), sizeof(hello)};
}

}  // namespace

Handshake::Handshake(Socket& socket, Side side, const NetOptions& options)
    : socket_(socket),
      key_(options.key),
      ours_{.side = side, .wants_tls = wants_tls(socket, options.encryption)} {
  fill_random(ours_.nonce);
  if (side == Side::dialler) send(std::as_bytes(std::span(&ours_, 1)));
}

bool Handshake::advance() { return (has_peers_hello() || receive_hello()) && receive_proof(); }

bool Handshake::needs_tls() const { return ours_.wants_tls != 0 || theirs_.wants_tls != 0; }

bool Handshake::receive_hello() {
  hello_bytes_ +=
      socket_.read(std::as_writable_bytes(std::span(&theirs_, 1)).subspan(hello_bytes_));
  // What has not arrived still reads as the magic, so one wrong byte is enough.
  if (theirs_.magic != kMagic) throw Error("the peer is not a Holdfast process");
  if (!has_peers_hello()) return false;

  if (ours_.side == Side::acceptor) send(std::as_bytes(std::span(&ours_, 1)));
  if (theirs_.version != kWireVersion) {
    throw Error(fmt::format("the peer speaks version {} of Holdfast's transport, and this build {}",
                            theirs_.version, kWireVersion));
  }
  // TCP lets a socket that dials a free port of its own host connect to itself.
  if (theirs_.side == ours_.side) throw Error("the peer only echoes what it is sent");
  if (ours_.side == Side::dialler) send(sign("dialler"));
  return true;
}

bool Handshake::receive_proof() {
  proof_bytes_ += socket_.read(std::span(their_proof_).subspan(proof_bytes_));
  if (proof_bytes_ < their_proof_.size()) return false;

  const JobKey::Digest expected = sign(ours_.side == Side::dialler ? "acceptor" : "dialler");
  const bool is_right = ::CRYPTO_memcmp(expected.data(), their_proof_.data(), expected.size()) == 0;
  if (ours_.side == Side::acceptor) send(is_right ? sign("acceptor") : JobKey::Digest{});
  if (!is_right) throw WrongKey();
  return true;
}

void Handshake::send(std::span<const std::byte> bytes) {
  // A new socket has room for the whole handshake.
  if (socket_.write(bytes) != bytes.size()) throw Error("the connection takes no data");
}

JobKey::Digest Handshake::sign(std::string_view purpose) const {
  const bool is_dialler = ours_.side == Side::dialler;
  // Anyone can take a dead listener's abstract name; signing it stops them relaying to a live one.
  const std::string local_name =
      socket_.is_local() ? (is_dialler ? socket_.far_end() : socket_.near_end()).host() : "";
  const std::string text = fmt::format("{}:{}{}{}", purpose, text_of(is_dialler ? ours_ : theirs_),
                                       text_of(is_dialler ? theirs_ : ours_), local_name);
  return key_.sign(std::as_bytes(std::span(text)));
}

}  // namespace holdfast
