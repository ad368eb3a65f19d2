#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "core/net/doorbell.h"
#include "core/net/runtime.h"

namespace holdfast {

struct BackgroundTask {
  Runtime::Work work;
  Runtime::Done done;
  std::exception_ptr error;
};

/// A thread, started by its first task, that does each task's work in turn and hands the task back.
/// All calls are for the loop's thread.
class TaskThread {
 public:
  /// Rings `doorbell` when there is a task to collect. Both arguments must outlive the object.
  TaskThread(const char* name, const Doorbell& doorbell) : name_(name), doorbell_(doorbell) {}
  TaskThread(const TaskThread&) = delete;
  TaskThread& operator=(const TaskThread&) = delete;
  TaskThread(TaskThread&&) = delete;
  TaskThread& operator=(TaskThread&&) = delete;
  /// Waits for the task that has begun, and drops the others.
  ~TaskThread();

  /// Holds the task until `submit`: waking the thread may cost the loop its core.
  void add(BackgroundTask task) { added_.push_back(std::move(task)); }
  void submit();
  /// Appends the finished tasks to `into`, in order.
  void collect(std::vector<BackgroundTask>& into);

 private:
  void work();

  const char* name_;
  const Doorbell& doorbell_;
  std::vector<BackgroundTask> added_;

  /// Guards `waiting_`, `finished_` and `is_stopping_`. The queues are short, and as vectors keep
  /// their memory.
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<BackgroundTask> waiting_;
  std::vector<BackgroundTask> finished_;
  bool is_stopping_ = false;

  std::jthread thread_;
};

}  // namespace holdfast
