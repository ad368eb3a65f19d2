#include "core/net/reactor.h"

// Asio reuses this many of its operations' blocks. With too few, a busy loop would allocate.
#define BOOST_ASIO_RECYCLING_ALLOCATOR_CACHE_SIZE 16
// One thread needs no memory fences, and ThreadSanitizer cannot follow them.
#define BOOST_ASIO_DISABLE_FENCED_BLOCK

// Asio 1.81 uses std::exchange without including it.
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <csignal>
#include <list>

#include "core/base/error.h"

namespace holdfast {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Descriptor = asio::posix::basic_stream_descriptor<asio::io_context::executor_type>;

struct Ticker {
  void await() {
    timer.expires_after(period);
    timer.async_wait([this](const error_code& error) {
      if (error) return;
      await();
      callback();
    });
  }

  asio::steady_timer timer;
  Duration period{};
  Reactor::Callback callback;
};

struct SignalCatcher {
  SignalCatcher(asio::io_context& context, int signal, Reactor::Callback on_signal)
      : signals(context, signal), callback(std::move(on_signal)) {}

  void await() {
    signals.async_wait([this](const error_code& error, int /*signal*/) {
      if (error) return;
      await();
      callback();
    });
  }

  asio::signal_set signals;
  Reactor::Callback callback;
};

}  // namespace

struct Reactor::State {
  asio::io_context context{1};
  Ticker ticker{.timer = asio::steady_timer(context)};
  std::list<SignalCatcher> catchers;
};

Reactor::Reactor() : state_(std::make_unique<State>()) {}

Reactor::~Reactor() = default;

void Reactor::repeat(Duration period, Callback callback) {
  state_->ticker.period = period;
  state_->ticker.callback = std::move(callback);
  state_->ticker.await();
}

void Reactor::defer(Callback callback) { asio::post(state_->context, std::move(callback)); }

void Reactor::on_signal(int signal, Callback callback) {
  state_->catchers.emplace_back(state_->context, signal, std::move(callback)).await();

  // Asio's handler would make blocking calls all over the process fail with EINTR.
  struct sigaction action{};
  ::sigaction(signal, nullptr, &action);
  action.sa_flags |= SA_RESTART;
  ::sigaction(signal, &action, nullptr);

  sigset_t only{};
  ::sigemptyset(&only);
  ::sigaddset(&only, signal);
  ::pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
}

void Reactor::run() { state_->context.run(); }

void Reactor::stop() { state_->context.stop(); }

/// Shared with the waits under way, which may complete after the Watch has gone.
struct Watch::State : std::enable_shared_from_this<State> {
  State(asio::io_context& context, Reactor::Callback callback)
      : descriptor(context.get_executor()), on_ready(std::move(callback)) {}

  // Asio's epoll is edge-triggered, but each async_wait arms it anew: no readiness is missed.
  void await(Descriptor::wait_type what, bool& is_awaited) {
    if (std::exchange(is_awaited, true)) return;
    descriptor.async_wait(what, [self = shared_from_this(), &is_awaited](const error_code&) {
      is_awaited = false;
      if (self->descriptor.is_open()) self->on_ready();
    });
  }

  Descriptor descriptor;
  Reactor::Callback on_ready;
  bool awaits_readable = false;
  bool awaits_writable = false;
};

Watch::Watch(Reactor& reactor, const FileDescriptor& file, Reactor::Callback on_ready)
    : state_(std::make_shared<State>(reactor.state_->context, std::move(on_ready))) {
  error_code error;
  if (state_->descriptor.assign(file.get(), error)) {
    throw Error("cannot watch a descriptor: " + error.message());
  }
}

Watch::~Watch() { state_->descriptor.release(); }

void Watch::await_readable() { state_->await(Descriptor::wait_read, state_->awaits_readable); }

void Watch::await_writable() { state_->await(Descriptor::wait_write, state_->awaits_writable); }

bool Watch::is_awaiting_writable() const { return state_->awaits_writable; }

}  // namespace holdfast
