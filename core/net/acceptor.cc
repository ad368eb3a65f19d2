#include "core/net/acceptor.h"

#include <sys/socket.h>

#include <cerrno>
#include <utility>

namespace holdfast {

Acceptor::Acceptor(Reactor& reactor, FileDescriptor socket, Owner owner)
    : socket_(std::move(socket)),
      owner_(std::move(owner)),
      watch_(reactor, socket_, [this] { accept(); }) {
  resume();
}

// One connection a turn: the links that exist get theirs in between, however many are waiting.
void Acceptor::accept() {
  FileDescriptor socket(::accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket) {
    owner_.admit(std::move(socket));
  } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
    if (!owner_.make_room()) return;
  } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
    return;  // The error may last, and must not spin the loop.
  }
  resume();
}

}  // namespace holdfast
