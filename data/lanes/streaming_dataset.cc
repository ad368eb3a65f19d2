#include "data/lanes/streaming_dataset.h"

#include <array>

#include "core/base/error.h"
#include "data/lanes/damage_allowance.h"
#include "data/lanes/permutation.h"
#include "data/lanes/window_cache.h"
#include "data/watched_files.h"

namespace holdfast {
namespace {

/// A cursor's `window` has the round above these bits, and the part in them.
constexpr unsigned kPartBits = 32;

/// Its first lines only: from there on the processor sees the pattern by itself.
void prefetch_entry(const float* entry) {
  constexpr std::size_t kLineFloats = 64 / sizeof(float);
  if (entry == nullptr) return;
  for (std::size_t line = 0; line < 7; ++line) __builtin_prefetch(entry + (line * kLineFloats));
}

/// A window's entries are put in one order and dealt to its team's lanes like cards. A cursor's
/// `taken` counts those that its lane has passed, whether or not they were examples. Unless it is
/// dry, a cursor that `read` returns points at an example.
class StreamingDataset final : public Dataset {
 public:
  StreamingDataset(Job job, Split split, Listing listing, const LaneSizes& sizes)
      : job_(std::move(job)),
        split_(split),
        sizes_(sizes),
        checked_(files_, known_contents(listing)),
        source_(checked_, job_, split, std::move(listing)),
        writer_(job_),
        entries_(job_, /*defers=*/true),
        damage_(job_.data, split) {
    order_.in_stretches = split == Split::eval;
    if (split == Split::train && job_.data.shuffle)
      order_.shuffle = RandomKey(job_.seed).with("shuffle");
  }

  Cursor read(const SliceRequest& request, Batch& batch) override {
    const auto lane = static_cast<std::uint32_t>(index_of(request.lane));
    expect(lane < request.lanes, "a request names one of its lanes");
    entries_.clear(batch);
    if (!cache_ || cache_->plan().lanes() != request.lanes) {
      if (split_ == Split::eval) {
        const bool is_sampled = request.lanes > 1 && samples_evaluation(job_, kAnyCount);
        order_.shuffle = is_sampled ? std::optional(kEvaluationOrder) : std::nullopt;
      }
      cache_.emplace(source_, writer_, LanePlan(source_, request.lanes, order_, sizes_),
                     split_ == Split::train);
    }
    damage_.begin(request);
    Cursor at = request.from;
    if (at.dry) entries_.complete(batch);
    while (!at.dry) {
      const WindowId id{.epoch = at.epoch,
                        .team = lane % cache_->plan().teams(),
                        .round = at.window >> kPartBits,
                        .part = at.window & ((1ULL << kPartBits) - 1)};
      const std::shared_ptr<const Window> window = cache_->get(lane, id);
      if (!kept_ && cache_->plan().is_one_round() && id.part == 0 && window->is_last)
        kept_ = window;
      const bool is_full = take(request, id, *window, at.taken, batch);
      entries_.complete(batch);
      if (is_full) break;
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
    const Block share{.index = ((lane / teams) + id.round + id.part) % members, .count = members};
    const std::uint64_t size = window.entries.size();
    const std::uint64_t first = order_.in_stretches ? share.begin(size) : share.index;
    const std::uint64_t end = order_.in_stretches ? share.end(size) : size;
    const std::uint64_t stride = order_.in_stretches ? 1 : members;
    std::optional<Permutation> order;
    const bool is_all = cache_->plan().is_one_round() && id.part == 0 && window.is_last;
    if (order_.shuffle && (split_ == Split::train || !is_all || samples_evaluation(job_, size))) {
      order.emplace(size,
                    order_.shuffle->with(id.epoch).with(id.team).with(id.round).with(id.part));
    }
    const auto entry_at = [&](std::uint64_t number) -> const float* {
      const std::uint64_t place = first + (number * stride);
      if (place >= end) return nullptr;
      return window.entries[order ? order->at(place) : place];
    };

    // Shuffled entries miss the cache, so several are fetched at once.
    std::array<const float*, 16> ahead{};
    while (true) {
      for (std::size_t i = 0; i < ahead.size(); ++i) ahead[i] = entry_at(taken + i);
      for (const float* entry : ahead) prefetch_entry(entry);
      for (const float* entry : ahead) {
        if (entry == nullptr) return false;
        const Fate fate = entries_.open(entry, &window == kept_.get());
        if (fate == Fate::damaged) {
          damage_.skip(request, entries_.damage(), batch);
        } else if (fate == Fate::missing) {
          batch.gaps.push_back(static_cast<std::uint32_t>(batch.size));
          ++batch.omitted.missing;
        } else if (batch.size < request.examples) {
          entries_.append(batch);
        } else {
          return true;
        }
        ++taken;
      }
    }
  }

  Job job_;
  Split split_;
  LaneSizes sizes_;
  Ordering order_;
  WatchedFiles files_;
  CheckedFiles checked_;
  RecordSource source_;
  EntryWriter writer_;
  /// The window that holds all the data, if one does: its images need decoding only once.
  std::shared_ptr<const Window> kept_;
  EntryReader entries_;
  DamageAllowance damage_;
  std::optional<WindowCache> cache_;
};

}  // namespace

std::unique_ptr<Dataset> open_streaming_dataset(const Job& job, Split split,
                                                const LaneSizes& sizes) {
  return std::make_unique<StreamingDataset>(
      job, split, decode_listing(*source_of(job.data, split).listing), sizes);
}

}  // namespace holdfast
