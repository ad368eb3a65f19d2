#include "data/lanes/read_ahead.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <exception>
#include <map>
#include <mutex>
#include <thread>

namespace holdfast {
namespace {

class ReadAhead final : public Dataset {
 public:
  explicit ReadAhead(std::unique_ptr<Dataset> dataset)
      : dataset_(std::move(dataset)),
        thread_([this](const std::stop_token& stop) { work(stop); }) {}

  Cursor read(const SliceRequest& request, Batch& batch) override {
    std::unique_lock lock(mutex_);
    Slice& slice = slices_[request.lane];
    changed_.wait(lock, [&] { return slice.state != State::reading; });
    if (slice.state != State::done || slice.request != request) {
      std::erase(queue_, &slice);
      queue_.push_front(&slice);
      slice.request = request;
      slice.state = State::queued;
      changed_.notify_all();
      changed_.wait(lock, [&] { return slice.state == State::done; });
    }
    slice.state = State::idle;
    if (slice.error) std::rethrow_exception(slice.error);
    std::swap(batch, slice.batch);
    if (!slice.next.dry) {
      slice.request.from = slice.next;
      slice.state = State::queued;
      queue_.push_back(&slice);
      changed_.notify_all();
    }
    return slice.next;
  }

  std::string waiting_for() const override { return dataset_->waiting_for(); }

 private:
  enum class State : std::uint8_t { idle, queued, reading, done };

  /// A lane's next slice. It belongs to the thread while that is reading it.
  struct Slice {
    State state = State::idle;
    SliceRequest request;
    Batch batch;
    Cursor next;
    std::exception_ptr error;
  };

  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] { return !queue_.empty(); }) && !stop.stop_requested()) {
      Slice& slice = *queue_.front();
      queue_.pop_front();
      slice.state = State::reading;
      lock.unlock();
      slice.error = nullptr;
      try {
        slice.next = dataset_->read(slice.request, slice.batch);
      } catch (...) {
        slice.error = std::current_exception();
      }
      lock.lock();
      slice.state = State::done;
      changed_.notify_all();
    }
  }

  std::unique_ptr<Dataset> dataset_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<LaneId, Slice> slices_;
  std::deque<Slice*> queue_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Dataset> read_ahead(std::unique_ptr<Dataset> dataset) {
  return std::make_unique<ReadAhead>(std::move(dataset));
}

}  // namespace holdfast
