#include "launch/supervisor/async_writer.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>

#include "core/base/awake_clock.h"
#include "core/base/thread.h"

namespace holdfast {
namespace {

constexpr std::size_t kMostWaiting = 1024;
constexpr Duration kTimeToDrain = std::chrono::milliseconds(500);

}  // namespace

struct AsyncWriter::Queue {
  void work() {
    std::unique_lock lock(mutex);
    for (;;) {
      changed.wait(lock, [&] { return is_closed || !writes.empty(); });
      if (is_closed) return;
      {
        const std::function<void()> write = std::move(writes.front());
        lock.unlock();
        write();
      }
      lock.lock();
      writes.pop_front();
      changed.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  /// The first write keeps its place until it has been done.
  std::deque<std::function<void()>> writes;
  bool is_closed = false;
};

AsyncWriter::AsyncWriter() : queue_(std::make_shared<Queue>()) {
  start_thread("async-writer", [queue = queue_] { queue->work(); }).detach();
}

AsyncWriter::~AsyncWriter() {
  drain();
  const std::lock_guard lock(queue_->mutex);
  queue_->is_closed = true;
  queue_->changed.notify_all();
}

void AsyncWriter::add(std::function<void()> write) {
  const std::lock_guard lock(queue_->mutex);
  if (queue_->writes.size() < kMostWaiting) queue_->writes.push_back(std::move(write));
  queue_->changed.notify_all();
}

void AsyncWriter::drain() {
  std::unique_lock lock(queue_->mutex);
  wait_awake(kTimeToDrain, [&](Duration left) {
    return queue_->changed.wait_for(lock, left, [&] { return queue_->writes.empty(); });
  });
}

Log AsyncWriter::wrap(Log log) {
  return [this, log = std::move(log)](std::string_view line) {
    add([log, text = std::string(line)] { log(text); });
  };
}

void AsyncConsole::say(std::string_view line) {
  writer_.add([console = console_, text = std::string(line)]() mutable { console.say(text); });
}

void AsyncConsole::complain(std::string_view line) {
  writer_.add([console = console_, text = std::string(line)]() mutable { console.complain(text); });
}

void AsyncConsole::draw_bar(double fraction, std::string_view caption) {
  if (!is_terminal()) return;
  writer_.add([console = console_, fraction, text = std::string(caption)]() mutable {
    console.draw_bar(fraction, text);
  });
}

}  // namespace holdfast
