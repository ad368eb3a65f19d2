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

#include "core/base/log.h"
#include "serve/responder.h"

namespace holdfast {

/// Answers calls in order of arrival, on threads that share one copy of the weights.
class ResponderPool {
 public:
  /// `warn` is told, once each, of the fields whose ids are mostly unknown. Throws as Responder
  /// does.
  ResponderPool(const Job& job, LoadedWeights weights, PredictLimits limits, std::size_t threads,
                Log warn);
  ResponderPool(const ResponderPool&) = delete;
  ResponderPool& operator=(const ResponderPool&) = delete;
  /// No call may be under way.
  ~ResponderPool() { stop_.request_stop(); }

  const Inputs& inputs() const { return responders_.front().inputs(); }

  /// As Responder::answer, but for any thread. Callers wait, so their number bounds the queue, and
  /// the deadlines of the calls bound the wait. A call that is abandoned leaves the queue at once.
  std::string answer(const PredictCall& call);
  /// Of all the calls that have been answered.
  std::vector<IdCount> id_counts() const;

 private:
  struct Task {
    /// Its caller keeps it until the task has an answer.
    const PredictCall* call = nullptr;
    std::promise<std::string> answer;
  };

  /// Fails the call if it is still in the queue.
  void withdraw(const PredictCall& call);
  void work(Responder& responder);
  void add_counts(std::span<const IdCount> counts);

  Log warn_;
  mutable std::mutex counts_mutex_;
  // Guarded by that mutex.
  std::vector<IdCount> id_counts_;
  std::vector<bool> has_warned_;

  std::list<Responder> responders_;
  std::mutex mutex_;
  std::condition_variable_any has_tasks_;
  /// Guarded by the mutex.
  std::deque<Task> tasks_;
  std::stop_source stop_;
  std::vector<std::jthread> threads_;
};

}  // namespace holdfast
