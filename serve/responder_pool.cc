#include "serve/responder_pool.h"

#include <algorithm>

#include "core/base/thread.h"

namespace holdfast {

void ResponderPool::serve(std::shared_ptr<const ServedModel> model) {
  while (threads_.size() < model->responders->size()) {
    threads_.push_back(start_thread("predict", [this, thread = threads_.size()] { work(thread); }));
  }
  {
    const std::scoped_lock lock(counts_mutex_);
    for (const IdCount& count : model->responders->front().unknown_ids().counts()) {
      if (std::ranges::count(id_counts_, count.field, &IdCount::field) == 0)
        id_counts_.push_back({.field = count.field});
    }
    has_warned_.resize(id_counts_.size());
  }
  const std::scoped_lock lock(mutex_);
  model_.swap(model);
}

std::shared_ptr<const ServedModel> ResponderPool::model() const {
  const std::scoped_lock lock(mutex_);
  return model_;
}

std::size_t ResponderPool::queued() const {
  const std::scoped_lock lock(mutex_);
  return tasks_.size();
}

VersionedAnswer ResponderPool::answer(const PredictCall& call) {
  Task task{.call = &call};
  std::future<VersionedAnswer> answer = task.answer.get_future();
  {
    const std::scoped_lock lock(mutex_);
    expect(model_ != nullptr, "calls come after the first model");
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
  std::vector<std::string> warnings;
  std::unique_lock lock(counts_mutex_);
  for (std::size_t own = 0; own < counts.size(); ++own) {
    const IdCount& count = counts[own];
    // An earlier model may have had other fields.
    const std::size_t field =
        id_counts_[own].field == count.field
            ? own
            : std::ranges::find(id_counts_, count.field, &IdCount::field) - id_counts_.begin();
    IdCount& total = id_counts_[field];
    total.ids += count.ids;
    total.unknown += count.unknown;
    if (has_warned_[field] || total.ids < kFewestIds || !total.is_mostly_unknown()) continue;
    has_warned_[field] = true;
    warnings.push_back(unknown_ids_warning(total));
  }
  // A log that blocks must not hold up the other threads.
  lock.unlock();
  for (const std::string& warning : warnings) warn_(warning);
}

void ResponderPool::work(std::size_t thread) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (!has_tasks_.wait(lock, stop_.get_token(), [&] { return !tasks_.empty(); })) return;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    const std::shared_ptr<const ServedModel> model = model_;
    lock.unlock();
    Responder& responder = (*model->responders)[thread];
    try {
      responder.unknown_ids().reset();
      std::string body = responder.answer(*task.call, *model->weights);
      add_counts(responder.unknown_ids().counts());
      task.answer.set_value({std::move(body), model->version});
    } catch (...) {
      task.answer.set_exception(std::current_exception());
    }
  }
}

}  // namespace holdfast
