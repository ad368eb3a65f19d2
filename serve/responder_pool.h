#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <future>
#include <list>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "serve/responder.h"

namespace holdfast {

/// Answers calls in order of arrival, on threads that share one copy of the weights.
class ResponderPool {
 public:
  /// Throws as Responder does.
  ResponderPool(const Job& job, LoadedWeights weights, PredictLimits limits, std::size_t threads);
  ResponderPool(const ResponderPool&) = delete;
  ResponderPool& operator=(const ResponderPool&) = delete;
  /// No call may be under way.
  ~ResponderPool() { stop_.request_stop(); }

  const Inputs& inputs() const { return responders_.front().inputs(); }

  /// As Responder::answer, but for any thread. Callers wait, so their number bounds the queue, and
  /// the deadlines of the calls bound the wait.
  std::string answer(const PredictCall& call);

 private:
  using Task = std::packaged_task<std::string(Responder&)>;

  void work(Responder& responder);

  std::list<Responder> responders_;
  std::mutex mutex_;
  std::condition_variable_any has_tasks_;
  /// Guarded by the mutex.
  std::deque<Task> tasks_;
  std::stop_source stop_;
  std::vector<std::jthread> threads_;
};

}  // namespace holdfast
