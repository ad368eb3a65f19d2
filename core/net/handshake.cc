#include "core/net/handshake.h"

#include <fmt/core.h>
#include <openssl/crypto.h>

#include <algorithm>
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

std::string build_in(const HandshakeProof& proof) {
  return {proof.build.begin(), std::ranges::find(proof.build, '\0')};
}

}  // namespace

Handshake::Handshake(Socket& socket, Side side, const NetOptions& options)
    : socket_(socket),
      key_(options.key),
      ours_{.side = side, .wants_tls = wants_tls(socket, options.encryption)} {
  expect(options.build.size() <= our_proof_.build.size(), "a build's name fits in a proof");
  std::ranges::copy(options.build, our_proof_.build.begin());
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
    throw OtherBuild(
        fmt::format("the peer speaks version {} of Holdfast's transport, and this build {}",
                    theirs_.version, kWireVersion));
  }
  // TCP lets a socket that dials a free port of its own host connect to itself.
  if (theirs_.side == ours_.side) throw Error("the peer only echoes what it is sent");
  if (ours_.side == Side::dialler) send_proof();
  return true;
}

bool Handshake::receive_proof() {
  proof_bytes_ +=
      socket_.read(std::as_writable_bytes(std::span(&their_proof_, 1)).subspan(proof_bytes_));
  if (proof_bytes_ < sizeof(their_proof_)) return false;

  const bool is_acceptor = ours_.side == Side::acceptor;
  const JobKey::Digest expected =
      digest_for(is_acceptor ? Side::dialler : Side::acceptor, their_proof_);
  if (::CRYPTO_memcmp(expected.data(), their_proof_.digest.data(), expected.size()) != 0) {
    if (is_acceptor) send(std::array<std::byte, sizeof(HandshakeProof)>{});
    throw WrongKey();
  }
  if (is_acceptor) send_proof();
  if (their_proof_.build != our_proof_.build) {
    throw OtherBuild(fmt::format("the peer runs build {} of Holdfast, and this process build {}",
                                 build_in(their_proof_), build_in(our_proof_)));
  }
  return true;
}

void Handshake::send_proof() {
  our_proof_.digest = digest_for(ours_.side, our_proof_);
  send(std::as_bytes(std::span(&our_proof_, 1)));
}

JobKey::Digest Handshake::digest_for(Side prover, const HandshakeProof& proof) const {
  return sign(fmt::format("{} {}", prover == Side::dialler ? "dialler" : "acceptor",
                          std::string_view(proof.build.data(), proof.build.size())));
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
