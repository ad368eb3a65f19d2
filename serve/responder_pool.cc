#include "serve/responder_pool.h"

#include "core/base/thread.h"

namespace holdfast {

ResponderPool::ResponderPool(const Job& job, LoadedWeights weights, PredictLimits limits,
                             std::size_t threads) {
  const auto shared = std::make_shared<SharedWeights>(std::move(weights));
  while (responders_.size() < threads) responders_.emplace_back(job, shared, limits);
  try {
    for (Responder& responder : responders_) {
      threads_.push_back(start_thread("predict", [this, &responder] { work(responder); }));
    }
  } catch (...) {
    stop_.request_stop();
    throw;
  }
}

std::string ResponderPool::answer(const PredictCall& call) {
  Task task([&call](Responder& responder) { return responder.answer(call); });
  std::future<std::string> answer = task.get_future();
  {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  has_tasks_.notify_one();
  return answer.get();
}

void ResponderPool::work(Responder& responder) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (!has_tasks_.wait(lock, stop_.get_token(), [&] { return !tasks_.empty(); })) return;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task(responder);
  }
}

}  // namespace holdfast
