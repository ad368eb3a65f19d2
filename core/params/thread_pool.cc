#include "core/params/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "core/base/clock.h"
#include "core/base/error.h"
#include "core/base/thread.h"

namespace holdfast {
namespace {

/// Waking a helper takes as long as a run or two.
constexpr std::size_t kLeastRunsPerHand = 3;
/// A helper that has a core ends its last run sooner than the caller could sleep and wake.
constexpr Duration kLastRun = std::chrono::microseconds(50);

}  // namespace

class ThreadPool::Helpers {
 public:
  explicit Helpers(std::size_t count) {
    try {
      for (std::size_t thread = 1; thread <= count; ++thread) {
        threads_.push_back(start_thread("crew", [this, thread] { help(thread); }));
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): fewer will do.
    }
  }
  Helpers(const Helpers&) = delete;
  Helpers& operator=(const Helpers&) = delete;
  Helpers(Helpers&&) = delete;
  Helpers& operator=(Helpers&&) = delete;
  ~Helpers() {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
    invited_.notify_all();
  }

  void run(const Chore& chore, std::size_t wanted) {
    std::unique_lock lock(mutex_);
    chore_ = &chore;
    next_ = 0;
    places_ = wanted = std::min(wanted, threads_.size());
    lock.unlock();
    for (std::size_t helper = 0; helper < wanted; ++helper) invited_.notify_one();
    take_runs(chore, 0);

    const Instant deadline = Instant::clock::now() + kLastRun;
    while (busy_ > 0 && Instant::clock::now() < deadline) std::this_thread::yield();
    lock.lock();
    places_ = 0;
    finished_.wait(lock, [this] { return busy_ == 0; });
  }

 private:
  void take_runs(const Chore& chore, std::size_t thread) noexcept {
    for (std::size_t first = 0; (first = next_.fetch_add(chore.grain)) < chore.count;) {
      chore.work(first, std::min(first + chore.grain, chore.count), thread);
    }
  }

  void help(std::size_t thread) {
    std::unique_lock lock(mutex_);
    while (true) {
      invited_.wait(lock, [this] { return is_stopping_ || places_ > 0; });
      if (is_stopping_) return;
      --places_;
      ++busy_;
      const Chore& chore = *chore_;
      lock.unlock();
      take_runs(chore, thread);
      lock.lock();
      if (--busy_ == 0) finished_.notify_one();
    }
  }

  std::atomic<std::size_t> next_ = 0;

  /// Guards writes to all the members below.
  std::mutex mutex_;
  std::condition_variable invited_;
  std::condition_variable finished_;
  const Chore* chore_ = nullptr;
  /// How many more helpers may join in.
  std::size_t places_ = 0;
  std::atomic<std::size_t> busy_ = 0;
  bool is_stopping_ = false;

  std::vector<std::jthread> threads_;
};

ThreadPool::ThreadPool() = default;

ThreadPool::ThreadPool(std::size_t hands) {
  if (hands > 1) helpers_ = std::make_unique<Helpers>(std::min(hands, kMostThreads) - 1);
}

ThreadPool::~ThreadPool() = default;

void ThreadPool::run(const Chore& chore) const {
  const std::size_t hands = chore.count / chore.grain / kLeastRunsPerHand;
  if (helpers_ && hands > 1) return helpers_->run(chore, hands - 1);
  for (std::size_t first = 0; first < chore.count; first += chore.grain) {
    chore.work(first, std::min(first + chore.grain, chore.count), 0);
  }
}

}  // namespace holdfast
