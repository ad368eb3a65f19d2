#include "core/net/socket.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>

#include "core/base/error.h"

namespace holdfast {
namespace {

constexpr int kReadsPerTurn = 4;
/// An honest peer is never more than one write ahead of the frames that use its descriptors.
constexpr std::size_t kMaxWaitingDescriptors = 4 * kMaxDescriptorsPerWrite;

struct alignas(cmsghdr) ControlSpace {
  std::array<std::byte, CMSG_SPACE(kMaxDescriptorsPerWrite * sizeof(int))> bytes{};
};

[[noreturn]] void throw_broken() {
  // Whether a closing peer causes a reset or a plain end depends on what it had left unread.
  if (errno == ECONNRESET || errno == EPIPE) throw Error("the peer closed the connection");
  throw Error(with_errno("the connection broke"));
}

Endpoint connected(const std::optional<Endpoint>& end) {
  if (!end) throw Error("the peer closed the connection");
  return *end;
}

void tune_tcp(const FileDescriptor& socket, Duration timeout) {
  using std::chrono::milliseconds;
  const milliseconds limit = std::clamp<milliseconds>(std::chrono::ceil<milliseconds>(timeout),
                                                      milliseconds(1), std::chrono::hours(9));
  const int limit_ms = static_cast<int>(limit.count());
  const int probe_every_seconds = std::max(1, limit_ms / 4000);
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, probe_every_seconds);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, probe_every_seconds);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, limit_ms);
}

/// Within a host nothing can be congested, and a default that paces its packets, as BBR does, only
/// costs timers. Every kernel has Reno, and lets anyone choose it.
void stop_pacing(const FileDescriptor& socket) {
  constexpr std::string_view kReno = "reno";
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_CONGESTION, kReno.data(), kReno.size());
}

}  // namespace

FileDescriptor open_socket(const Endpoint& endpoint) {
  return FileDescriptor(::socket(endpoint.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

void set_option(const FileDescriptor& socket, int level, int option, int value) {
  ::setsockopt(socket.get(), level, option, &value, sizeof(value));
}

Socket::Socket(FileDescriptor file, Duration timeout)
    : file_(std::move(file)),
      near_end_(connected(Endpoint::near_end(file_.get()))),
      far_end_(connected(Endpoint::far_end(file_.get()))) {
  if (is_local()) return;
  tune_tcp(file_, timeout);
  if (!crosses_hosts(near_end_, far_end_)) stop_pacing(file_);
}

void Socket::begin_turn() { reads_left_ = kReadsPerTurn; }

std::size_t Socket::read(std::span<std::byte> into) {
  if (reads_left_ == 0) return 0;
  iovec part{.iov_base = into.data(), .iov_len = into.size()};
  ControlSpace control;
  msghdr message{.msg_iov = &part, .msg_iovlen = 1};
  if (takes_descriptors_) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = control.bytes.size();
  }
  const ssize_t result = ::recvmsg(file_.get(), &message, MSG_CMSG_CLOEXEC);
  if (result == 0) throw Error("the peer closed the connection");
  if (result < 0 && errno != EAGAIN && errno != EINTR) throw_broken();
  if (result > 0 && takes_descriptors_) keep_descriptors(message);

  // After a short read, another nearly always finds nothing. If more has come, the next wait ends
  // at once.
  const auto count = static_cast<std::size_t>(std::max<ssize_t>(result, 0));
  reads_left_ = count < into.size() ? 0 : reads_left_ - 1;
  return count;
}

void Socket::keep_descriptors(msghdr& message) {
  for (cmsghdr* entry = CMSG_FIRSTHDR(&message); entry != nullptr;
       entry = CMSG_NXTHDR(&message, entry)) {
    if (entry->cmsg_level != SOL_SOCKET || entry->cmsg_type != SCM_RIGHTS) continue;
    for (std::size_t at = 0; CMSG_LEN(at) < entry->cmsg_len; at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(entry) + at, sizeof(number));
      descriptors_.emplace_back(number);
    }
  }
  if ((message.msg_flags & MSG_CTRUNC) != 0) {
    throw Error("cannot receive shared memory: too many open files");
  }
  if (descriptors_.size() > kMaxWaitingDescriptors) {
    throw Error("the peer sent descriptors that no frame uses");
  }
}

FileDescriptor Socket::take_descriptor() {
  if (descriptors_.empty()) return {};
  FileDescriptor oldest = std::move(descriptors_.front());
  descriptors_.erase(descriptors_.begin());
  return oldest;
}

std::size_t Socket::write(std::span<const iovec> parts, std::span<const int> descriptors) {
  expect(descriptors.size() <= kMaxDescriptorsPerWrite, "a write's descriptors fit");
  msghdr message{.msg_iov = const_cast<iovec*>(parts.data()), .msg_iovlen = parts.size()};
  ControlSpace control;
  if (!descriptors.empty()) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    cmsghdr* entry = CMSG_FIRSTHDR(&message);
    entry->cmsg_level = SOL_SOCKET;
    entry->cmsg_type = SCM_RIGHTS;
    entry->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    std::memcpy(CMSG_DATA(entry), descriptors.data(), descriptors.size_bytes());
  }
  const ssize_t result = ::sendmsg(file_.get(), &message, MSG_NOSIGNAL);
  if (result >= 0) return static_cast<std::size_t>(result);
  if (errno != EAGAIN && errno != EINTR) throw_broken();
  return 0;
}

std::size_t Socket::write(std::span<const std::byte> bytes) {
  const iovec part{.iov_base = const_cast<std::byte*>(bytes.data()), .iov_len = bytes.size()};
  return write({&part, 1}, {});
}

void Socket::shut_down(int how) { ::shutdown(file_.get(), how); }

bool Socket::is_delivered() const {
  if (is_local()) return true;
  int unacknowledged = 0;
  return ::ioctl(file_.get(), SIOCOUTQ, &unacknowledged) == 0 && unacknowledged == 0;
}

}  // namespace holdfast
