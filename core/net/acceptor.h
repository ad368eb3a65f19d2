#pragma once

#include <functional>

#include "core/base/file_descriptor.h"
#include "core/net/reactor.h"

namespace holdfast {

/// Takes the connections of one listening socket. Other processes may share that socket.
class Acceptor {
 public:
  struct Owner {
    std::function<void(FileDescriptor)> admit;
    /// Called when a connection waits and there is no descriptor or memory for it. Returns whether
    /// it has freed some; if not, the acceptor rests until `resume`.
    std::function<bool()> make_room;
  };

  Acceptor(Reactor& reactor, FileDescriptor socket, Owner owner);

  void resume() { watch_.await_readable(); }

 private:
  void accept();

  FileDescriptor socket_;
  Owner owner_;
  Watch watch_;
};

}  // namespace holdfast
