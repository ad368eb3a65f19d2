#include "core/base/thread.h"

#include <fmt/core.h>
#include <pthread.h>

#include <csignal>
#include <system_error>
#include <utility>

#include "core/base/error.h"

namespace holdfast {
namespace {

/// A thread inherits its maker's mask, so one made in this scope never sees a signal.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked{};
    ::sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) ::sigdelset(&blocked, fault);
    ::pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  SignalsBlocked(SignalsBlocked&&) = delete;
  SignalsBlocked& operator=(SignalsBlocked&&) = delete;
  ~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

std::jthread start_thread(const char* name, std::function<void()> body) {
  const SignalsBlocked blocked;
  try {
    return std::jthread([name, body = std::move(body)] {
      ::pthread_setname_np(::pthread_self(), name);
      body();
    });
  } catch (const std::system_error&) {
    throw Error(
        fmt::format("cannot start the {} thread: {}", name, message_of(std::current_exception())));
  }
}

}  // namespace holdfast
