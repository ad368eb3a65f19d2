#include "data/streaming_dataset.h"

#include "base/error.h"
#include "data/permutation.h"
#include "data/watched_files.h"
#include "data/window_cache.h"

namespace holdfast {
namespace {

/// A cursor's `window` has the round above these bits, and the part in them.
constexpr unsigned kPartBits = 32;

/// A window's entries are put in one order and dealt to its team's lanes like cards. A cursor's
/// `taken` counts those that its lane has passed, whether or not they were examples. Unless it is
/// dry, a cursor that `read` returns points at an example.
class StreamingDataset final : public Dataset {
 public:
  StreamingDataset(Job job, Split split, const LaneSizes& sizes)
      : job_(std::move(job)),
        split_(split),
        sizes_(sizes),
        source_(files_, job_, split, decode_listing(*source_of(job_.data, split).listing)),
        writer_(job_),
        entries_(job_) {
    order_.in_stretches = split == Split::eval;
    if (split == Split::train && job_.data.shuffle)
      order_.shuffle = RandomKey(job_.seed).with("shuffle");
  }

  Cursor read(const SliceRequest& request, Batch& batch) override {
    const auto lane = static_cast<std::uint32_t>(index_of(request.lane));
    expect(lane < request.lanes, "a request names one of its lanes");
    entries_.clear(batch);
    if (!cache_ || cache_->plan().lanes() != request.lanes) {
      cache_.emplace(source_, writer_, LanePlan(source_, request.lanes, order_, sizes_),
                     split_ == Split::train);
    }
    Cursor at = request.from;
    if (at.window == 0 && at.taken == 0 && !at.dry) damaged_[lane] = 0;
    while (!at.dry) {
      const WindowId id{.epoch = at.epoch,
                        .team = lane % cache_->plan().teams(),
                        .round = at.window >> kPartBits,
                        .part = at.window & ((1ULL << kPartBits) - 1)};
      const std::shared_ptr<const Window> window = cache_->get(lane, id);
      if (!kept_ && cache_->plan().is_one_round() && id.part == 0 && window->is_last)
        kept_ = window;
      if (take(request, id, *window, at.taken, batch)) break;
      const std::optional<WindowId> next = cache_->after(id, *window);
      at.dry = !next;
      if (next) at = {.epoch = at.epoch, .window = (next->round << kPartBits) | next->part};
    }
    return at;
  }

  std::string waiting_for() const override { return files_.oldest(); }

 private:
  /// True if it has come to an example for which the batch has no room.
  bool take(const SliceRequest& request, const WindowId& id, const Window& window,
            std::uint64_t& taken, Batch& batch) {
    const auto lane = static_cast<std::uint32_t>(index_of(request.lane));
    const std::uint64_t teams = cache_->plan().teams();
    const std::uint64_t members = request.lanes / teams;
    // The deal starts with another lane each time, or the first would get every odd card.
    const Block hand{.index = ((lane / teams) + id.round + id.part) % members, .count = members};
    const std::uint64_t size = window.entries.size();
    const std::uint64_t first = order_.in_stretches ? hand.begin(size) : hand.index;
    const std::uint64_t end = order_.in_stretches ? hand.end(size) : size;
    const std::uint64_t stride = order_.in_stretches ? 1 : members;
    std::optional<Permutation> order;
    if (order_.shuffle) {
      order.emplace(size,
                    order_.shuffle->with(id.epoch).with(id.team).with(id.round).with(id.part));
    }
    const auto entry_at = [&](std::uint64_t number) -> const float* {
      const std::uint64_t place = first + (number * stride);
      if (place >= end) return nullptr;
      return window.entries[order ? order->at(place) : place];
    };

    for (const float* entry = entry_at(taken); entry != nullptr; ++taken) {
      const float* const next = entry_at(taken + 1);
      __builtin_prefetch(next);
      const Fate fate = entries_.open(std::exchange(entry, next), &window == kept_.get());
      if (fate != Fate::example) {
        omit(fate, lane, batch);
      } else if (batch.size < request.examples) {
        entries_.append(batch);
      } else {
        return true;
      }
    }
    return false;
  }

  void omit(Fate fate, std::uint32_t lane, Batch& batch) {
    batch.gaps.push_back(static_cast<std::uint32_t>(batch.size));
    if (fate == Fate::missing) {
      ++batch.omitted.missing;
      return;
    }
    ++batch.omitted.damaged;
    batch.damage = entries_.damage();
    // In training a slice may be read twice, so there the servers add up the epoch's.
    const std::uint64_t seen = split_ == Split::train ? batch.omitted.damaged : ++damaged_[lane];
    if (seen > job_.data.max_bad_records)
      throw InputError(too_much_damage(job_.data, batch.damage));
  }

  Job job_;
  Split split_;
  LaneSizes sizes_;
  Ordering order_;
  WatchedFiles files_;
  RecordSource source_;
  EntryWriter writer_;
  /// The window that holds all the data, if one does: its images need decoding only once.
  std::shared_ptr<const Window> kept_;
  EntryReader entries_;
  /// By lane, since its start.
  std::map<std::uint32_t, std::uint64_t> damaged_;
  std::optional<WindowCache> cache_;
};

}  // namespace

std::unique_ptr<Dataset> open_streaming_dataset(const Job& job, Split split,
                                                const LaneSizes& sizes) {
  return std::make_unique<StreamingDataset>(job, split, sizes);
}

}  // namespace holdfast
