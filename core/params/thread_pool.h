#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace holdfast {

/// Lets a server use the cores that stand idle while workers wait for it.
///
/// The caller starts on the work at once, and helpers take what is left when they wake, so one that
/// finds no core costs nothing. OpenMP would wait for every thread, and spin afterwards.
class ThreadPool {
 public:
  static constexpr std::size_t kMostThreads = 8;

  /// A pool without helpers: the caller does all the work.
  ThreadPool();
  /// The caller and up to `threads` - 1 helpers, which sleep between calls.
  explicit ThreadPool(std::size_t threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ThreadPool(ThreadPool&&) = delete;
  ThreadPool& operator=(ThreadPool&&) = delete;
  ~ThreadPool();

  /// Calls `work(first, end, thread)` for runs of at most `grain` that cover 0 to `count`, in any
  /// order, and returns when all have. Calls that overlap in time have different values of
  /// `thread`, below kMostThreads. `work` must not throw. For one caller at a time.
  template <class Work>
  void share(std::size_t count, std::size_t grain, const Work& work) const {
    run({.count = count, .grain = grain, .work = std::cref(work)});
  }

 private:
  struct Loop {
    std::size_t count = 0;
    std::size_t grain = 1;
    std::function<void(std::size_t, std::size_t, std::size_t)> work;
  };
  class HelperThreads;

  void run(const Loop& loop) const;

  std::unique_ptr<HelperThreads> helpers_;
};

}  // namespace holdfast
