#include "worker/row_channel.h"

#include <algorithm>
#include <bit>

#include "core/base/error.h"
#include "core/params/copy_row.h"
#include "core/params/row_run.h"

namespace holdfast {
namespace {

/// Takes `count` places and their rows off the front of `patch`, and puts those in `rows`.
void apply_patch(std::span<const float>& patch, std::size_t count, std::size_t width,
                 std::span<float> rows) {
  expect(count * (1 + width) <= patch.size(), "a patch has a row for each place");
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t first = std::bit_cast<std::uint32_t>(patch[i]) * width;
    // A place is garbage only if the shard has reused the memory of a task that cannot count.
    if (first < rows.size()) copy_row(&patch[count + (i * width)], width, &rows[first]);
  }
  patch = patch.subspan(count * (1 + width));
}

}  // namespace

std::span<const ShardRows> RowChannel::pull(const std::vector<Lookup>& lookups) {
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

void RowChannel::answer(std::span<const ShardRows> shards) {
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
void copy_rows(std::span<const TableLayout> tables, std::span<const ShardRows> shards,
               std::span<std::vector<Lookup>> slices) {
  for (std::size_t shard = 0; shard < shards.size(); ++shard) {
    const IdRange range = IdRange::of(shard_at(shard), shards.size());
    std::span<const float> rest = shards[shard].rows.values();
    std::span<const float> patch = shards[shard].patch.values();
    std::span<const std::uint32_t> patched = shards[shard].patched;
    for (std::vector<Lookup>& lookups : slices) {
      for (std::size_t table = 0; table < tables.size(); ++table) {
        const std::vector<RowId>& ids = lookups[table].gradient.ids;
        const std::span<const RowId> run = range.within(ids);
        const std::size_t width = tables[table].width;
        const std::size_t floats = run.size() * width;
        const auto first = static_cast<std::size_t>(run.data() - ids.data());
        expect(floats <= rest.size(), "a shard answers for every id");
        const std::span<float> rows = std::span(lookups[table].rows).subspan(first * width, floats);
        std::copy_n(rest.data(), floats, rows.data());
        rest = rest.subspan(floats);
        if (patched.empty()) continue;
        apply_patch(patch, patched.front(), width, rows);
        patched = patched.subspan(1);
      }
    }
  }
}

}  // namespace holdfast
