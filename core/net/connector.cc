#include "core/net/connector.h"

#include <fmt/core.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "core/base/error.h"
#include "core/net/socket.h"

namespace holdfast {

FileDescriptor connect_locally(const Address& address) {
  const std::optional<Endpoint> endpoint = Endpoint::local(address.local);
  if (!endpoint) return {};
  FileDescriptor socket = open_socket(*endpoint);
  // A Unix socket connects at once or not at all.
  if (!socket || ::connect(socket.get(), endpoint->data(), endpoint->size()) != 0) return {};
  return socket;
}

Connector::Connector(Reactor& reactor, Resolver::Answer answer, Instant deadline,
                     Reactor::Callback on_ready)
    : reactor_(reactor),
      answer_(std::move(answer)),
      deadline_(deadline),
      on_ready_(std::move(on_ready)) {}

FileDescriptor Connector::advance(Instant now) {
  if (!Resolver::is_ready(answer_)) {
    if (now >= deadline_) throw Error("the name service did not answer in time");
    return {};
  }
  const auto& [endpoints, failure] = answer_.get();
  if (endpoints.empty()) throw Error(failure);

  for (; tried_ < endpoints.size(); ++tried_) {
    if (!socket_) {
      attempt_deadline_ = now + (deadline_ - now) / static_cast<int>(endpoints.size() - tried_);
    }
    const int code = socket_ ? outcome(now) : start(endpoints[tried_]);
    if (code == EINPROGRESS) {
      if (!watch_) watch_.emplace(reactor_, socket_, on_ready_);
      watch_->await_writable();
      return {};
    }
    watch_.reset();
    FileDescriptor socket = std::move(socket_);
    if (code == 0) return socket;

    const std::string reason = std::generic_category().message(code);
    failures_ += endpoints.size() == 1 ? reason
                                       : fmt::format("{}{} ({})", tried_ == 0 ? "" : ", ", reason,
                                                     endpoints[tried_].host());
  }
  throw Error(failures_);
}

int Connector::start(const Endpoint& endpoint) {
  socket_ = open_socket(endpoint);
  return socket_ && ::connect(socket_.get(), endpoint.data(), endpoint.size()) == 0 ? 0 : errno;
}

int Connector::outcome(Instant now) const {
  int code = 0;
  socklen_t size = sizeof(code);
  if (::getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &code, &size) != 0) return errno;
  if (code != 0 || Endpoint::far_end(socket_.get())) return code;
  return now < attempt_deadline_ ? EINPROGRESS : ETIMEDOUT;
}

}  // namespace holdfast
