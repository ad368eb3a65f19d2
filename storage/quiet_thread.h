#pragma once

#include <csignal>
#include <functional>
#include <thread>
#include <utility>

namespace holdfast {

/// Starts a thread that takes no signal, so that those which the process waits for stay pending.
inline std::jthread start_quiet_thread(std::function<void()> work) {
  struct AllBlocked {
    sigset_t before{};
    AllBlocked() {
      sigset_t all{};
      ::sigfillset(&all);
      ::pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~AllBlocked() { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  };
  const AllBlocked blocked;
  return std::jthread(std::move(work));
}

}  // namespace holdfast
