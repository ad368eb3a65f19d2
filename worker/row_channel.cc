#include "worker/row_channel.h"

#include "core/base/error.h"

namespace holdfast {

std::span<const Payload> RowChannel::pull(const std::vector<Lookup>& lookups) {
  std::unique_lock lock(mutex_);
  if (state_ == State::idle) {
    state_ = State::asked;
    request_ = &lookups;
    lock.unlock();
    wake_();
    lock.lock();
    settled_.wait(lock, [this] { return state_ != State::asked && state_ != State::taken; });
  }
  if (state_ == State::idle) return answer_;
  state_ = State::refused;
  throw Error("the slice was given up, since its rows will not come");
}

void RowChannel::open() {
  const std::scoped_lock lock(mutex_);
  state_ = State::idle;
}

const std::vector<Lookup>* RowChannel::take_request() {
  const std::scoped_lock lock(mutex_);
  if (state_ != State::asked) return nullptr;
  state_ = State::taken;
  return request_;
}

void RowChannel::answer(std::span<const Payload> shards) {
  {
    const std::scoped_lock lock(mutex_);
    expect(state_ == State::taken, "only a request is answered");
    state_ = State::idle;
    answer_ = shards;
  }
  settled_.notify_one();
}

void RowChannel::close() {
  {
    const std::scoped_lock lock(mutex_);
    if (state_ != State::refused) state_ = State::closed;
  }
  settled_.notify_one();
}

bool RowChannel::has_refused() const {
  const std::scoped_lock lock(mutex_);
  return state_ == State::refused;
}

}  // namespace holdfast
