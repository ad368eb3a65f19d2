#include "core/net/link.h"

#include <fmt/core.h>

#include <utility>

#include "core/base/awake_clock.h"
#include "core/base/error.h"
#include "core/base/text.h"

namespace holdfast {
namespace {

/// Copying this much through the kernel takes longer than waking a thread.
constexpr std::size_t kBulkBytes = 128 << 10;

}  // namespace

Link::Link(Reactor& reactor, const NetOptions& options, Reactor::Callback on_ready)
    : reactor_(reactor),
      options_(options),
      on_ready_(std::move(on_ready)),
      deadline_(awake_now() + options.timeout),
      reader_(options.max_payload_floats) {}

template <typename Step>
void Link::attempt(const Step& step) {
  if (has_ended()) return;
  try {
    step();
  } catch (const WrongKey& error) {
    has_wrong_key_ = true;
    end(error.what());
  } catch (const OtherBuild& error) {
    has_other_build_ = true;
    end(error.what());
  } catch (const Error& error) {
    end(error.what());
  }
}

void Link::end(std::string_view why) {
  if (has_ended()) return;
  // The first failure is the cause: one in writing comes before the end of the input.
  if (why_.empty()) why_ = why;
  if (side_ == Side::dialler && phase_ != Phase::open) {
    why_ = fmt::format("cannot connect to {}: {}", peer_, why_);
  }
  phase_ = Phase::ended;
}

void Link::dial(const Address& address, Resolver& resolver) {
  side_ = Side::dialler;
  is_known_ = true;
  peer_ = to_string(address);
  attempt([&] {
    if (FileDescriptor socket = connect_locally(address)) return greet(std::move(socket));
    connector_.emplace(reactor_, resolver.resolve(address.host, address.port), deadline_,
                       on_ready_);
    connect();
  });
}

void Link::accept(FileDescriptor socket) {
  attempt([&] {
    greet(std::move(socket));
    peer_ = socket_->is_local() ? "a process of this host" : to_string(socket_->far_end());
  });
}

void Link::connect() {
  FileDescriptor socket = connector_->advance(awake_now());
  if (!socket) return;
  connector_.reset();
  greet(std::move(socket));
}

void Link::greet(FileDescriptor socket) {
  socket_.emplace(std::move(socket), options_.timeout);
  if (socket_->is_local()) writer_.share_memory();
  handshake_.emplace(*socket_, side_, options_);
  watch_.emplace(reactor_, socket_->file(), on_ready_);
  watch_->await_readable();
  phase_ = Phase::proving;
}

void Link::establish() {
  if (phase_ == Phase::proving && handshake_->advance()) {
    socket_->trust_peer();
    if (handshake_->needs_tls()) tls_.emplace(*socket_, side_, handshake_->tls_key());
    phase_ = tls_ ? Phase::securing : Phase::open;
  }
  if (phase_ == Phase::securing && tls_->establish()) phase_ = Phase::open;
}

Stream& Link::stream() {
  if (tls_) return *tls_;
  return *socket_;
}

void Link::begin_turn() {
  if (socket_) socket_->begin_turn();
}

std::optional<Frame> Link::receive() {
  std::optional<Frame> frame;
  attempt([&] {
    if (is_connecting()) return connect();
    establish();
    // A closed link reads on: unread input would make the kernel discard what has not left.
    while (phase_ == Phase::open && (frame = reader_.next(stream()))) {
      if (!is_closed_) return;
      frame.reset();
    }
    watch_->await_readable();
  });
  is_known_ = is_known_ || frame.has_value();
  return frame;
}

void Link::send(std::span<const std::byte> message, const Payload& payload) {
  if (is_closed_ || has_stopped_writing_) return;
  attempt([&] { writer_.push(message, payload); });
}

void Link::flush() {
  if (phase_ != Phase::securing && phase_ != Phase::open) return;
  const std::optional<bool> is_written = std::exchange(is_bulk_written_, std::nullopt);
  if (!has_stopped_writing_ && !watch_->is_awaiting_writable() &&
      !(is_written ? *is_written && writer_.empty() : write())) {
    watch_->await_writable();
  }
  if (is_closed_ && phase_ == Phase::open && !watch_->is_awaiting_writable()) finish_closing();
}

bool Link::has_bulk_to_write() const {
  return phase_ == Phase::open && writer_.payload_bytes() >= kBulkBytes && !is_bulk_written_ &&
         !watch_->is_awaiting_writable();
}

bool Link::has_bulk_to_read() const {
  return phase_ == Phase::open && reader_.awaited_bytes() >= kBulkBytes;
}

void Link::write_bulk() { is_bulk_written_ = write(); }

void Link::read_bulk() {
  begin_turn();
  attempt([this] { reader_.fill_payload(stream()); });
}

bool Link::write() {
  try {
    return phase_ == Phase::open ? writer_.write_to(stream()) : stream().flush();
  } catch (const Error& error) {
    // The peer's last frames may still be unread. They are delivered, and then the input ends.
    why_ = error.what();
    writer_ = {};
    has_stopped_writing_ = true;
    socket_->shut_down(SHUT_RDWR);
    return true;
  }
}

void Link::finish_closing() {
  if (socket_->is_delivered()) return end("closed");
  // A running peer answers this by closing its end, which is sooner than its delayed ACK.
  if (!std::exchange(has_stopped_writing_, true)) socket_->shut_down(SHUT_WR);
}

void Link::close() {
  if (std::exchange(is_closed_, true)) return;
  deadline_ = awake_now() + kLinger;
  if (phase_ != Phase::open && writer_.empty()) end("closed");
}

void Link::tick(Instant now) {
  if (is_connecting()) attempt([this] { connect(); });
  if (now >= deadline_ && is_closed_) return end("closed");
  if (now >= deadline_ && phase_ != Phase::open) {
    return end(
        fmt::format("the peer did not finish the handshake in {}", to_string(options_.timeout)));
  }
  reader_.trim(now);
  if (!is_closed_) writer_.forget_dead_buffers();
}

}  // namespace holdfast
