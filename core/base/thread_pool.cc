#include "core/base/thread_pool.h"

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

/// A helper that has a core ends its last run sooner than the caller could sleep and wake.
constexpr Duration kLastRun = std::chrono::microseconds(50);

}  // namespace

class ThreadPool::HelperThreads {
 public:
  explicit HelperThreads(std::size_t count) {
    try {
      for (std::size_t thread = 1; thread <= count; ++thread) {
        threads_.push_back(start_thread("thread-pool", [this, thread] { help(thread); }));
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): fewer will do.
    }
  }
  HelperThreads(const HelperThreads&) = delete;
  HelperThreads& operator=(const HelperThreads&) = delete;
  HelperThreads(HelperThreads&&) = delete;
  HelperThreads& operator=(HelperThreads&&) = delete;
  ~HelperThreads() {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
    has_work_.notify_all();
  }

  void run(const Loop& loop, std::size_t wanted) {
    std::unique_lock lock(mutex_);
    loop_ = &loop;
    next_ = 0;
    wanted_helpers_ = wanted = std::min(wanted, threads_.size());
    lock.unlock();
    for (std::size_t helper = 0; helper < wanted; ++helper) has_work_.notify_one();
    take_runs(loop, 0);

    const Instant deadline = Instant::clock::now() + kLastRun;
    while (busy_ > 0 && Instant::clock::now() < deadline) std::this_thread::yield();
    lock.lock();
    wanted_helpers_ = 0;
    finished_.wait(lock, [this] { return busy_ == 0; });
  }

 private:
  void take_runs(const Loop& loop, std::size_t thread) noexcept {
    for (std::size_t first = 0; (first = next_.fetch_add(loop.grain)) < loop.count;) {
      loop.work(first, std::min(first + loop.grain, loop.count), thread);
    }
  }

  void help(std::size_t thread) {
    std::unique_lock lock(mutex_);
    while (true) {
      has_work_.wait(lock, [this] { return is_stopping_ || wanted_helpers_ > 0; });
      if (is_stopping_) return;
      --wanted_helpers_;
      ++busy_;
      const Loop& loop = *loop_;
      lock.unlock();
      take_runs(loop, thread);
      lock.lock();
      if (--busy_ == 0) finished_.notify_one();
    }
  }

  std::atomic<std::size_t> next_ = 0;

  /// Guards writes to all the members below.
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable finished_;
  const Loop* loop_ = nullptr;
  /// How many more helpers may join in.
  std::size_t wanted_helpers_ = 0;
  std::atomic<std::size_t> busy_ = 0;
  bool is_stopping_ = false;

  std::vector<std::jthread> threads_;
};

ThreadPool::ThreadPool() = default;

ThreadPool::ThreadPool(std::size_t threads) {
  if (threads > 1) helpers_ = std::make_unique<HelperThreads>(std::min(threads, kMostThreads) - 1);
}

ThreadPool::~ThreadPool() = default;

void ThreadPool::run(const Loop& loop, std::size_t runs_per_thread) const {
  const std::size_t threads = loop.count / loop.grain / runs_per_thread;
  if (helpers_ && threads > 1) return helpers_->run(loop, threads - 1);
  for (std::size_t first = 0; first < loop.count; first += loop.grain) {
    loop.work(first, std::min(first + loop.grain, loop.count), 0);
  }
}

}  // namespace holdfast
