#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace holdfast {

/// Lets a node's thread use the cores that stand idle while others wait for it.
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

  bool has_helpers() const { return helpers_ != nullptr; }

  /// Calls `work(first, end, thread)` for runs of at most `grain` that cover 0 to `count`, in any
  /// order, and returns when all have. Calls that overlap in time have different values of
  /// `thread`, below kMostThreads. `work` must not throw. For one caller at a time.
  template <class Work>
  void share(std::size_t count, std::size_t grain, const Work& work) const {
    run({.count = count, .grain = grain, .work = std::cref(work)}, kLeastRunsPerThread);
  }
  /// Calls `work(index)` for each index below `count`. Each call is worth waking a helper.
  template <class Work>
  void share_each(std::size_t count, const Work& work) const {
    const auto one = [&](std::size_t index, std::size_t /*end*/, std::size_t /*thread*/) {
      work(index);
    };
    run({.count = count, .work = std::cref(one)}, 1);
  }

 private:
  /// Waking a helper takes as long as a run or two.
  static constexpr std::size_t kLeastRunsPerThread = 3;

  struct Loop {
    std::size_t count = 0;
    std::size_t grain = 1;
    std::function<void(std::size_t, std::size_t, std::size_t)> work;
  };
  class HelperThreads;

  void run(const Loop& loop, std::size_t runs_per_thread) const;

  std::unique_ptr<HelperThreads> helpers_;
};

}  // namespace holdfast
