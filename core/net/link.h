#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/base/address.h"
#include "core/base/clock.h"
#include "core/net/connector.h"
#include "core/net/frame_reader.h"
#include "core/net/frame_writer.h"
#include "core/net/handshake.h"
#include "core/net/net_options.h"
#include "core/net/reactor.h"
#include "core/net/resolver.h"
#include "core/net/socket.h"
#include "core/net/tls_stream.h"

namespace holdfast {

/// How long the frames of a closed link have to leave.
inline constexpr Duration kLinger = std::chrono::seconds(1);

/// One connection, from its dial or its arrival to its end. A failure is never thrown: it ends the
/// link, which then does nothing until its owner notices and destroys it.
class Link {
 public:
  /// `on_ready` asks the owner for a turn: `begin_turn`, `receive` until it has nothing, `flush`.
  /// `reactor` and `options` must outlive the link. One of `dial` and `accept` comes next.
  Link(Reactor& reactor, const NetOptions& options, Reactor::Callback on_ready);

  void dial(const Address& address, Resolver& resolver);
  void accept(FileDescriptor socket);

  void begin_turn();
  /// Takes the link as far as it can go now: to its next frame, if there is one.
  std::optional<Frame> receive();

  /// Only queues the frame.
  void send(std::span<const std::byte> message, const Payload& payload);
  void flush();

  /// Whether it has so much of a payload to write or to read that another thread could help.
  bool has_bulk_to_write() const;
  bool has_bulk_to_read() const;
  /// These move such bytes, and decrypt or encrypt them. They touch nothing but the link, so any
  /// thread may call them while the owner's waits. `write_bulk` does the work of the next `flush`,
  /// and `read_bulk` begins a turn.
  void write_bulk();
  void read_bulk();

  /// Enforces deadlines and frees what is no longer used. A `flush` must follow.
  void tick(Instant now);
  /// Receives no more, and ends once what was sent has arrived. A `flush` must follow.
  void close();
  void end(std::string_view why);

  bool is_connecting() const { return phase_ == Phase::connecting; }
  bool is_unproven() const { return phase_ == Phase::proving; }
  /// Whether an unproven peer has yet to send its hello.
  bool is_silent() const { return is_unproven() && !handshake_->has_peers_hello(); }
  bool is_closed() const { return is_closed_; }
  bool has_ended() const { return phase_ == Phase::ended; }
  /// Whether the link was dialled or has delivered a frame.
  bool is_known() const { return is_known_; }

  /// Whether it ended because the peer failed to prove the key.
  bool has_wrong_key() const { return has_wrong_key_; }
  /// Whether it ended because the peer is another build of Holdfast.
  bool has_other_build() const { return has_other_build_; }
  const std::string& why_ended() const { return why_; }
  const std::string& peer() const { return peer_; }

 private:
  enum class Phase : std::uint8_t { connecting, proving, securing, open, ended };

  /// Runs `step`; an Error that it throws ends the link.
  template <typename Step>
  void attempt(const Step& step);
  void connect();
  void greet(FileDescriptor socket);
  void establish();
  /// False if there is more to write when the socket has room.
  bool write();
  void finish_closing();
  Stream& stream();

  Reactor& reactor_;
  const NetOptions& options_;
  Reactor::Callback on_ready_;
  Side side_ = Side::acceptor;
  Phase phase_ = Phase::connecting;
  /// By when it must reach Phase::open or, once closed, must end.
  Instant deadline_;
  bool is_known_ = false;
  bool is_closed_ = false;
  bool has_stopped_writing_ = false;
  /// What the `write` of a `write_bulk` returned.
  std::optional<bool> is_bulk_written_;
  bool has_wrong_key_ = false;
  bool has_other_build_ = false;
  std::string peer_ = "a peer that has gone";
  std::string why_;

  std::optional<Connector> connector_;
  std::optional<Socket> socket_;
  std::optional<Watch> watch_;
  std::optional<Handshake> handshake_;
  std::optional<TlsStream> tls_;
  FrameReader reader_;
  FrameWriter writer_;
};

}  // namespace holdfast
