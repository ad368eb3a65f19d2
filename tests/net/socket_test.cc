#include <gtest/gtest.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <array>

#include "tests/net/harness.h"

namespace holdfast::socket_test {
namespace {

TEST(Socket, IsNotPacedWithinAHost) {
  const Listener listener = test_listener();
  RawPeer peer(listener.address);
  std::array<char, 16> name{};
  socklen_t size = name.size();
  ::getsockopt(peer.socket().file().get(), IPPROTO_TCP, TCP_CONGESTION, name.data(), &size);
  EXPECT_STREQ(name.data(), "reno");
}

}  // namespace
}  // namespace holdfast::socket_test
