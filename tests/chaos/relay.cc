#include "tests/chaos/relay.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cstring>

#include "core/net/frame.h"
#include "core/net/handshake.h"
#include "core/net/socket.h"
#include "core/protocol/actor.h"

namespace holdfast {
namespace {

/// Appends `count` bytes. False at the end of the stream.
bool receive(int socket, std::vector<std::byte>& bytes, std::size_t count) {
  bytes.resize(bytes.size() + count);
  const std::span<std::byte> tail = std::span(bytes).last(count);
  return ::recv(socket, tail.data(), count, MSG_WAITALL) == std::ssize(tail);
}

void pass_on(int socket, std::vector<std::byte>& bytes) {
  ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  bytes.clear();
}

void make_blocking(const FileDescriptor& socket) {
  ::fcntl(socket.get(), F_SETFL, 0);
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
}

}  // namespace

Relay::Relay(std::uint16_t port)
    : listener_(listen_on({.host = std::string(kHost), .port = port}, Reach::loopback, false)) {
  make_blocking(listener_.tcp);
  acceptor_ = std::thread([this] { accept_connections(); });
}

Relay::~Relay() {
  ::shutdown(listener_.tcp.get(), SHUT_RDWR);
  acceptor_.join();
  for (const Connection& connection : connections_) {
    ::shutdown(connection.worker.get(), SHUT_RDWR);
    ::shutdown(connection.server.get(), SHUT_RDWR);
  }
}

void Relay::accept_connections() {
  const Endpoint target = Endpoint::numeric("127.0.0.1", listener_.address.port).value();
  while (FileDescriptor worker{::accept4(listener_.tcp.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
    FileDescriptor server = open_socket(target);
    make_blocking(worker);
    make_blocking(server);
    if (::connect(server.get(), target.data(), target.size()) != 0) continue;
    std::jthread up(&Relay::forward, this, worker.get(), server.get());
    std::jthread down(&Relay::forward, this, server.get(), worker.get());
    connections_.push_back({std::move(worker), std::move(server), std::move(up), std::move(down)});
  }
}

void Relay::forward(int from, int to) {
  std::vector<std::byte> bytes;
  for (const std::size_t count : {sizeof(HandshakeHello), sizeof(HandshakeProof)}) {
    if (receive(from, bytes, count)) pass_on(to, bytes);
  }
  Codec codec;
  bool is_withholding = false;
  for (FrameHeader header; receive(from, bytes, sizeof header); bytes.clear()) {
    std::memcpy(&header, bytes.data(), sizeof header);
    if (!receive(from, bytes, header.message_bytes + (header.count * sizeof(float)))) break;
    const Message message =
        codec.decode(std::span(bytes).subspan(sizeof header, header.message_bytes));
    if (const auto* weights = as<Weights>(message)) served_version_ = weights->progress.step;
    if (const auto* push = as<Push>(message); push != nullptr && must_withhold_.exchange(false)) {
      is_withholding = true;
      withheld_version_ = push->version;
    }
    if (!is_withholding) pass_on(to, bytes);
  }
  ::shutdown(to, SHUT_RDWR);
}

}  // namespace holdfast
