#include "worker/row_channel.h"

#include <algorithm>
#include "core/base/error.h"
#include "core/params/row_run.h"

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

// Each shard has a run of each list of ids, and its answer is those runs' rows, end to end.
void copy_rows(std::span<const TableLayout> tables, std::span<const Payload> shards,
               std::span<std::vector<Lookup>> slices) {
  for (std::size_t shard = 0; shard < shards.size(); ++shard) {
    const IdRange range = IdRange::of(shard_at(shard), shards.size());
    std::span<const float> rest = shards[shard].values();
    for (std::vector<Lookup>& lookups : slices) {
      for (std::size_t table = 0; table < tables.size(); ++table) {
        const std::vector<RowId>& ids = lookups[table].gradient.ids;
        const std::span<const RowId> run = range.within(ids);
        const std::size_t width = tables[table].width;
        const std::size_t floats = run.size() * width;
        const auto first = static_cast<std::size_t>(run.data() - ids.data());
        expect(floats <= rest.size(), "a shard answers for every id");
        std::copy_n(rest.data(), floats, lookups[table].rows.data() + (first * width));
        rest = rest.subspan(floats);
      }
    }
  }
}

}  // namespace holdfast
