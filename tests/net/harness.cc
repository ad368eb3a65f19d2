#include "tests/net/harness.h"

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <chrono>
#include <stdexcept>
#include <utility>

#include "core/base/error.h"
#include "core/net/connector.h"
#include "core/net/endpoint.h"
#include "core/net/handshake.h"

namespace holdfast {
namespace {

constexpr std::chrono::milliseconds kTestTimeout = std::chrono::minutes(1);

FileDescriptor connect_to(const Address& address) {
  if (FileDescriptor local = connect_locally(address)) return local;
  const Endpoint endpoint = Endpoint::numeric(address.host, address.port).value();
  FileDescriptor socket(::socket(endpoint.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (::connect(socket.get(), endpoint.data(), endpoint.size()) != 0) {
    throw std::runtime_error(with_errno("cannot connect"));
  }
  ::fcntl(socket.get(), F_SETFL, O_NONBLOCK);
  return socket;
}

}  // namespace

NetOptions test_options(LinkKind kind) {
  return {.key = JobKey::derive("secret", "test"),
          .encryption = kind == LinkKind::tls ? NetOptions::Encryption::always
                                              : NetOptions::Encryption::between_hosts,
          .timeout = 2 * kTestTimeout,
          .max_payload_floats = 8 << 20};
}

Listener test_listener(LinkKind kind) {
  return listen_on({}, Reach::loopback, kind == LinkKind::local);
}

std::shared_ptr<Buffer> patterned(std::size_t count, Memory memory, std::size_t seed) {
  auto buffer = std::make_shared<Buffer>(count, memory);
  std::size_t next = seed * 7919;
  for (float& value : buffer->values()) value = static_cast<float>(++next % 1000003);
  return buffer;
}

Address TestNode::listen(LinkKind kind) {
  Listener listener = test_listener(kind);
  Address address = listener.address;
  loop.accept_from(std::move(listener));
  return address;
}

void TestNode::send(LinkId link, std::string_view text, const Payload& payload) {
  loop.send(link, std::as_bytes(std::span(text)), payload);
}

void TestNode::on_frame(LinkId link, std::span<const std::byte> message, Payload payload) {
  if (!frame) throw std::logic_error("unexpected frame");
  frame(link, {reinterpret_cast<const char*>(message.data()), message.size()}, payload);
}

void TestNode::on_close(LinkId link, std::string_view why) {
  if (!closed) throw std::logic_error("unexpected close: " + std::string(why));
  closed(link, why);
}

void TestNode::on_tick() {
  if (loop.now() - start_ > kTestTimeout) throw std::logic_error("the awaited event never came");
  if (tick) tick();
}

EchoServer::EchoServer(NetOptions options, LinkKind kind)
    : node_(with_log(std::move(options))), address_(node_.listen(kind)) {
  node_.frame = [this](LinkId link, std::string_view text, const Payload& payload) {
    ++record_.events;
    node_.send(link, text, payload);
  };
  node_.closed = [this](LinkId, std::string_view) { ++record_.events; };
  node_.tick = [this] {
    if (is_stopping_) node_.loop.exit(0);
  };
  thread_ = std::thread([this] { node_.run(); });
}

NetOptions EchoServer::with_log(NetOptions options) {
  options.log = [this](std::string_view line) { record_.log.emplace_back(line); };
  return options;
}

const EchoServer::Record& EchoServer::stop() {
  is_stopping_ = true;
  if (thread_.joinable()) thread_.join();
  return record_;
}

std::string ask(const Address& address, NetOptions options, std::string_view text) {
  TestNode node(std::move(options));
  std::string outcome;
  node.closed = [&](LinkId, std::string_view words) {
    outcome = words;
    node.loop.exit(0);
  };
  node.frame = [&](LinkId link, std::string_view words, const Payload&) {
    node.closed(link, words);
  };
  node.send(node.loop.dial(address), text);
  node.run();
  return outcome;
}

void wait_readable(const FileDescriptor& file) {
  pollfd wait{.fd = file.get(), .events = POLLIN};
  if (::poll(&wait, 1, static_cast<int>(kTestTimeout.count())) != 1) {
    throw std::logic_error("the descriptor never became readable");
  }
}

RawPeer::RawPeer(const Address& address) : socket_(connect_to(address), kTestTimeout) {}

void RawPeer::prove_key() {
  const NetOptions options = test_options();
  Handshake handshake(socket_, Side::dialler, options);
  while (!handshake.advance()) {
    wait_readable(socket_.file());
    socket_.begin_turn();
  }
}

std::string RawPeer::read_to_end() {
  std::string all;
  std::array<char, 4096> block{};
  while (true) {
    wait_readable(socket_.file());
    const ssize_t count = ::recv(socket_.file().get(), block.data(), block.size(), 0);
    if (count <= 0) return all;
    all.append(block.data(), static_cast<std::size_t>(count));
  }
}

}  // namespace holdfast
