#pragma once

#include <cstddef>
#include <deque>
#include <list>

#include "core/base/address.h"
#include "serve/http_connection.h"

namespace holdfast {

/// HTTP/1.1 within limits, with a thread for each connection. One thread may use it.
class HttpServer {
 public:
  /// Listens at once; port 0 means any. Throws InputError, naming the address, if it cannot. `log`
  /// is told of the server's own faults, and of none of its clients'.
  HttpServer(const Address& wanted, const ServerLimits& limits, HttpHandler handler, Log log);

  /// Numeric, and with the real port.
  const Address& address() const { return address_; }

  /// Takes connections until `stop` is readable.
  void run(const FileDescriptor& stop);
  /// Stops listening and finishes the requests that have begun. Returns how many connections it had
  /// to cut when `limits.drain` was over.
  std::size_t drain();

 private:
  struct TurnedAway {
    FileDescriptor socket;
    Instant until;
  };

  /// False if none was waiting.
  bool accept_one();
  /// Closes the connection that has been idle for longest, if there is no other way.
  bool make_room();
  void turn_away(FileDescriptor socket);
  void sweep();

  HttpService service_;
  FileDescriptor listener_;
  Address address_;
  std::list<HttpConnection> connections_;
  /// Kept open for a moment, so that their clients can read why.
  std::deque<TurnedAway> turned_away_;
};

}  // namespace holdfast
