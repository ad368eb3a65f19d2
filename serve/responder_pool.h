#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <future>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "core/base/log.h"
#include "serve/served_model.h"

namespace holdfast {

struct VersionedAnswer {
  std::string body;
  /// Of the model that made all of it.
  std::string version;
};

/// Answers calls in order of arrival, on threads that share one copy of the weights. Any thread may
/// call it.
class ResponderPool {
 public:
  /// `warn` is told, once each, of the fields whose ids are mostly unknown.
  explicit ResponderPool(Log warn) : warn_(std::move(warn)) {}
  ResponderPool(const ResponderPool&) = delete;
  ResponderPool& operator=(const ResponderPool&) = delete;
  /// No call may be under way.
  ~ResponderPool() { stop_.request_stop(); }

  /// Gives `model` the calls that have not begun to be computed. Every model has as many responders
  /// as the first, which starts a thread for each. Throws Error if it cannot. For one thread at a
  /// time.
  void serve(std::shared_ptr<const ServedModel> model);
  /// Null until there is one.
  std::shared_ptr<const ServedModel> model() const;

  /// As Responder::answer, once there is a model. Callers wait, so their number bounds the queue,
  /// and the deadlines of the calls bound the wait. A call that is abandoned leaves the queue at
  /// once.
  VersionedAnswer answer(const PredictCall& call);
  std::size_t queued() const;
  /// Of all the calls that have been answered, by any model.
  std::vector<IdCount> id_counts() const;

 private:
  struct Task {
    /// Its caller keeps it until the task has an answer.
    const PredictCall* call = nullptr;
    std::promise<VersionedAnswer> answer;
  };

  /// Fails the call if it is still in the queue.
  void withdraw(const PredictCall& call);
  void work(std::size_t thread);
  void add_counts(std::span<const IdCount> counts);

  Log warn_;
  mutable std::mutex counts_mutex_;
  // Guarded by that mutex.
  std::vector<IdCount> id_counts_;
  std::vector<bool> has_warned_;

  mutable std::mutex mutex_;
  std::condition_variable_any has_tasks_;
  // Guarded by that mutex.
  std::shared_ptr<const ServedModel> model_;
  std::deque<Task> tasks_;

  std::stop_source stop_;
  std::vector<std::jthread> threads_;
};

}  // namespace holdfast
