#include "core/base/awake_clock.h"

#include <pthread.h>

#include <mutex>
#include <thread>
#include <type_traits>

#include "core/base/error.h"
#include "core/base/thread.h"

namespace holdfast {
namespace {

/// There is one, because a suspension stops the whole process and its threads share deadlines.
class ProcessClock {
 public:
  static ProcessClock& get() {
    static ProcessClock clock;
    return clock;
  }

  Instant read() {
    const std::scoped_lock lock(mutex_);
    const Instant steady = Instant::clock::now();
    if (!has_thread_) {
      // Without the thread, a gap between readings is no sign of a suspension.
      clock_.count_until(steady);
      has_thread_ = start_reading();
    }
    return clock_.read(steady);
  }

 private:
  // A fork has none of its parent's other threads, so it must not inherit the lock from one.
  ProcessClock() {
    ::pthread_atfork([] { get().mutex_.lock(); }, [] { get().mutex_.unlock(); },
                     [] {
                       get().has_thread_ = false;
                       get().mutex_.unlock();
                     });
  }

  bool start_reading() {
    try {
      start_thread("clock", [this] {
        for (;; read()) std::this_thread::sleep_for(AwakeClock::kReadEvery);
      }).detach();
      return true;
    } catch (const Error&) {
      return false;  // Destructors read the clock too. The next thread that is needed will fail.
    }
  }

  std::mutex mutex_;
  AwakeClock clock_{Instant::clock::now()};
  bool has_thread_ = false;
};
static_assert(std::is_trivially_destructible_v<ProcessClock>, "its thread runs on during exit");

}  // namespace

Instant awake_now() { return ProcessClock::get().read(); }

}  // namespace holdfast
