#pragma once

#include <cstddef>
#include <deque>
#include <list>

#include "core/base/address.h"
#include "core/http/connection.h"

namespace holdfast {

/// HTTP/1.1 within limits, with a thread for each connection. Those threads inherit the priority of
/// the one that calls `run`. On loopback it answers only requests for a loopback name, so that a
/// web site cannot reach it by pointing a DNS name there. Not thread-safe.
class HttpServer {
 public:
  /// Listens at once; port 0 means any. Throws InputError, naming the address, if it cannot.
  HttpServer(const Address& wanted, HttpServerOptions options);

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

  /// False if no connection was waiting.
  bool accept_one();
  /// Applies `when_full` if need be. False if there is still no room.
  bool make_room();
  void turn_away(FileDescriptor socket);
  /// Abandons the requests whose clients have gone, and closes the connections that have ended or
  /// are too old.
  void sweep();

  HttpService service_;
  FileDescriptor listener_;
  Address address_;
  /// Oldest first.
  std::list<HttpConnection> connections_;
  /// Kept open for a moment, so that their clients can read why.
  std::deque<TurnedAway> turned_away_;
  Instant next_client_check_;
};

}  // namespace holdfast
