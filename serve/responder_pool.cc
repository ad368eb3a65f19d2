#include "serve/responder_pool.h"

#include <algorithm>

#include "core/base/thread.h"

namespace holdfast {

ResponderPool::ResponderPool(const Job& job, LoadedWeights weights, PredictLimits limits,
                             std::size_t threads, Log warn)
    : warn_(std::move(warn)) {
  const auto shared = std::make_shared<SharedWeights>(std::move(weights));
  while (responders_.size() < threads) responders_.emplace_back(job, shared, limits);
  const std::span<const IdCount> none = responders_.front().unknown_ids().counts();
  id_counts_.assign(none.begin(), none.end());
  has_warned_.resize(none.size());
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
  Task task{.call = &call};
  std::future<std::string> answer = task.answer.get_future();
  {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  has_tasks_.notify_one();
  const std::stop_callback on_abandon(call.request.abandoned, [&] { withdraw(call); });
  return answer.get();
}

void ResponderPool::withdraw(const PredictCall& call) {
  const std::scoped_lock lock(mutex_);
  const auto task = std::ranges::find(tasks_, &call, &Task::call);
  if (task == tasks_.end()) return;
  task->answer.set_exception(std::make_exception_ptr(abandoned_error()));
  tasks_.erase(task);
}

std::vector<IdCount> ResponderPool::id_counts() const {
  const std::scoped_lock lock(counts_mutex_);
  return id_counts_;
}

void ResponderPool::add_counts(std::span<const IdCount> counts) {
  // The first few requests may be about newcomers by chance.
  constexpr std::uint64_t kFewestIds = 20;
  const std::scoped_lock lock(counts_mutex_);
  for (std::size_t field = 0; field < counts.size(); ++field) {
    IdCount& total = id_counts_[field];
    total.ids += counts[field].ids;
    total.unknown += counts[field].unknown;
    if (has_warned_[field] || total.ids < kFewestIds || !total.is_mostly_unknown()) continue;
    has_warned_[field] = true;
    warn_(unknown_ids_warning(total));
  }
}

void ResponderPool::work(Responder& responder) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (!has_tasks_.wait(lock, stop_.get_token(), [&] { return !tasks_.empty(); })) return;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    try {
      responder.unknown_ids().reset();
      std::string body = responder.answer(*task.call);
      add_counts(responder.unknown_ids().counts());
      task.answer.set_value(std::move(body));
    } catch (...) {
      task.answer.set_exception(std::current_exception());
    }
  }
}

}  // namespace holdfast
