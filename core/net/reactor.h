#pragma once

#include <functional>
#include <memory>

#include "core/base/clock.h"
#include "core/base/file_descriptor.h"

namespace holdfast {

/// Waits for descriptors, time and signals: all that the transport needs of Asio, which only
/// reactor.cc includes. For one thread; callbacks come from inside `run`.
class Reactor {
 public:
  using Callback = std::function<void()>;

  Reactor();
  Reactor(const Reactor&) = delete;
  Reactor& operator=(const Reactor&) = delete;
  Reactor(Reactor&&) = delete;
  Reactor& operator=(Reactor&&) = delete;
  ~Reactor();

  /// Calls `callback` each time that `period` has passed since it last did. Call it at most once.
  void repeat(Duration period, Callback callback);
  /// Calls `callback` once, after the callbacks that are due already.
  void defer(Callback callback);
  void on_signal(int signal, Callback callback);

  /// Returns after `stop`. What a callback throws propagates.
  void run();
  void stop();

 private:
  friend class Watch;
  struct State;
  std::unique_ptr<State> state_;
};

/// Calls back when a descriptor is ready, even if it was before the wait began, and now and then
/// when it is not. It may be destroyed at any time, also by its callback, but before the
/// descriptor and the reactor.
class Watch {
 public:
  /// Throws Error if the descriptor cannot be watched.
  Watch(Reactor& reactor, const FileDescriptor& file, Reactor::Callback on_ready);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  Watch(Watch&&) = delete;
  Watch& operator=(Watch&&) = delete;
  ~Watch();

  /// Each asks for one call of `on_ready`, unless that wait is under way already.
  void await_readable();
  void await_writable();
  bool is_awaiting_writable() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace holdfast
