#include "model/provider/prefetcher.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "core/base/error.h"
#include "core/base/thread.h"

namespace holdfast {
namespace {

/// One batch is being read while another is being staged, and one is ready.
constexpr std::size_t kMostAhead = 3;

class Prefetcher final : public Dataset {
 public:
  Prefetcher(std::unique_ptr<Dataset> data, Trainable& model)
      : data_(std::move(data)),
        model_(model),
        reader_(start_thread("read-ahead", [this] { read_ahead(); })),
        stager_(start_thread("stage-ahead", [this] { stage_ahead(); })) {}
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher() override {
    std::unique_lock lock(mutex_);
    discard(lock);
    is_ending_ = true;
    changed_.notify_all();
  }

  Cursor read(const SliceRequest& request, Batch& batch) override {
    std::unique_lock lock(mutex_);
    if (last_lane_) followers_[*last_lane_] = request.lane;
    last_lane_ = request.lane;
    model_.unstage(batch);

    if (!ahead_.empty() && ahead_.front().request == request) {
      // As for a read of its own, the master's cluster.stuck_seconds is the deadline.
      changed_.wait(lock, [&] { return ahead_.front().state >= State::ready; });
      if (Slice& slice = ahead_.front(); slice.state == State::ready) {
        const Cursor next = slice.next;
        std::swap(batch, slice.batch);
        spares_.push_back(std::move(slice.batch));
        ahead_.pop_front();
        return served(request, next);
      }
    }
    discard(lock);
    lock.unlock();
    const Cursor next = data_->read(request, batch);
    lock.lock();
    return served(request, next);
  }

  std::string waiting_for() const override { return data_->waiting_for(); }

 private:
  /// A slice that has `failed` is read again by the caller, who then gets the error.
  enum class State : std::uint8_t { reading, read, staging, ready, failed };
  struct Slice {
    SliceRequest request;
    State state = State::reading;
    Batch batch;
    Cursor next;
  };

  Cursor served(SliceRequest request, Cursor next) {
    request.from = next;
    next_requests_[request.lane] = request;
    may_read_ = true;
    changed_.notify_all();
    return next;
  }

  /// Drops what was read ahead, and leaves the data to the caller until `served` is called.
  void discard(std::unique_lock<std::mutex>& lock) {
    may_read_ = false;
    changed_.wait(lock, [&] {
      return std::ranges::none_of(ahead_, [](const Slice& slice) {
        return slice.state == State::reading || slice.state == State::staging;
      });
    });
    for (Slice& slice : ahead_) {
      model_.unstage(slice.batch);
      spares_.push_back(std::move(slice.batch));
    }
    ahead_.clear();
  }

  /// The request after those that are ahead, if it can be told.
  std::optional<SliceRequest> guess() const {
    if (!may_read_ || ahead_.size() == kMostAhead) return std::nullopt;
    if (!ahead_.empty() && ahead_.back().state == State::failed) return std::nullopt;
    const LaneId before = ahead_.empty() ? last_lane_.value() : ahead_.back().request.lane;
    const auto follower = followers_.find(before);
    if (follower == followers_.end() || !next_requests_.contains(follower->second)) {
      return std::nullopt;
    }
    SliceRequest request = next_requests_.at(follower->second);
    for (const Slice& slice : ahead_) {
      if (slice.request.lane == request.lane) request.from = slice.next;
    }
    // An epoch ends when every lane is dry, which is at about the same step.
    if (request.from.dry) request.from = {.epoch = request.from.epoch + 1};
    return request;
  }

  void read_ahead() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return is_ending_ || guess(); });
      if (is_ending_) return;
      Slice& slice = ahead_.emplace_back(Slice{.request = guess().value()});
      if (!spares_.empty()) {
        slice.batch = std::move(spares_.back());
        spares_.pop_back();
      }
      work_on(slice, lock, State::read,
              [&] { slice.next = data_->read(slice.request, slice.batch); });
    }
  }

  void stage_ahead() {
    std::unique_lock lock(mutex_);
    const auto next = [&] { return std::ranges::find(ahead_, State::read, &Slice::state); };
    while (true) {
      changed_.wait(lock, [&] { return is_ending_ || next() != ahead_.end(); });
      if (is_ending_) return;
      Slice& slice = *next();
      slice.state = State::staging;
      work_on(slice, lock, State::ready, [&] {
        if (slice.batch.size > 0) model_.stage(slice.batch);
      });
    }
  }

  template <class Work>
  void work_on(Slice& slice, std::unique_lock<std::mutex>& lock, State outcome, const Work& work) {
    lock.unlock();
    try {
      work();
    } catch (const Error&) {
      outcome = State::failed;
    }
    lock.lock();
    slice.state = outcome;
    changed_.notify_all();
  }

  std::unique_ptr<Dataset> data_;
  Trainable& model_;

  /// Guards all below. A slice's batch and cursor belong to the thread that is at work on it.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Slice> ahead_;
  std::vector<Batch> spares_;
  std::optional<LaneId> last_lane_;
  /// For each lane, the lane that was asked for after it.
  std::map<LaneId, LaneId> followers_;
  std::map<LaneId, SliceRequest> next_requests_;
  bool may_read_ = false;
  bool is_ending_ = false;

  std::jthread reader_;
  std::jthread stager_;
};

}  // namespace

std::unique_ptr<Dataset> make_prefetcher(std::unique_ptr<Dataset> data, Trainable& model) {
  return std::make_unique<Prefetcher>(std::move(data), model);
}

}  // namespace holdfast
