#include "core/net/task_thread.h"

#include <utility>

#include "core/base/thread.h"

namespace holdfast {
namespace {

void move_all(std::vector<BackgroundTask>& from, std::vector<BackgroundTask>& into) {
  for (BackgroundTask& task : from) into.push_back(std::move(task));
  from.clear();
}

}  // namespace

TaskThread::~TaskThread() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void TaskThread::submit() {
  if (added_.empty()) return;
  if (!thread_.joinable()) thread_ = start_thread(name_, [this] { work(); });
  {
    const std::scoped_lock lock(mutex_);
    move_all(added_, waiting_);
  }
  wake_.notify_one();
}

void TaskThread::collect(std::vector<BackgroundTask>& into) {
  const std::scoped_lock lock(mutex_);
  move_all(finished_, into);
}

void TaskThread::work() {
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [this] { return is_stopping_ || !waiting_.empty(); });
    if (is_stopping_) return;
    BackgroundTask task = std::move(waiting_.front());
    waiting_.erase(waiting_.begin());
    lock.unlock();

    try {
      task.work();
    } catch (...) {
      task.error = std::current_exception();
    }

    lock.lock();
    const bool has_rung = !finished_.empty();
    finished_.push_back(std::move(task));
    lock.unlock();
    if (!has_rung) doorbell_.ring();
  }
}

}  // namespace holdfast
