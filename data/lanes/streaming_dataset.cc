#include "data/lanes/streaming_dataset.h"

#include <array>

#include "data/lanes/buffer_cache.h"
#include "data/lanes/slice_builder.h"
#include "data/watched_files.h"

namespace holdfast {
namespace {

/// `Cursor::window`, whose name is a stored key, counts a lane's shuffle buffers in an epoch: it
/// has the number of the block set above these bits, and that of the buffer within the set in them.
constexpr unsigned kPartBits = 32;
/// A full slice looks at one more entry, and with this number few slices need a run for that alone.
constexpr std::size_t kEntriesAtOnce = 22;

/// Fetches only an entry's first cache lines: from there on the processor sees the pattern by
/// itself.
void prefetch_entry(const float* entry) {
  constexpr std::size_t kLineFloats = 64 / sizeof(float);
  for (std::size_t line = 0; line < 7; ++line) __builtin_prefetch(entry + (line * kLineFloats));
}

/// The lanes of a group share out each shuffle buffer's entries. A cursor's `taken` counts the
/// buffer's entries that its lane has passed, whether or not they were examples. Unless it is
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
        builder_(job_, split, /*defers=*/true) {
    source_.take_ids();
    order_.is_contiguous = split == Split::eval;
    if (split == Split::train && job_.data.shuffle)
      order_.shuffle = RandomKey(job_.seed).with("shuffle");
  }

  Cursor read(const SliceRequest& request, Batch& batch) override {
    const auto lane = static_cast<std::uint32_t>(index_of(request.lane));
    builder_.begin(request, batch);
    if (!cache_ || cache_->plan().lanes() != request.lanes) {
      if (split_ == Split::eval) {
        const bool is_sampled = request.lanes > 1 && samples_evaluation(job_, kAnyCount);
        order_.shuffle = is_sampled ? std::optional(kEvaluationOrder) : std::nullopt;
      }
      cache_.emplace(source_, writer_, LanePlan(source_, request.lanes, order_, sizes_),
                     split_ == Split::train);
    }
    Cursor at = request.from;
    if (at.dry) builder_.complete(batch);
    while (!at.dry) {
      const BufferId id{.epoch = at.epoch,
                        .group = lane % cache_->plan().groups(),
                        .block_set = at.window >> kPartBits,
                        .part = at.window & ((1ULL << kPartBits) - 1)};
      const std::shared_ptr<const ShuffleBuffer> buffer = cache_->get(lane, id);
      if (!kept_ && cache_->plan().has_one_block_set() && id.part == 0 && buffer->is_last)
        kept_ = buffer;
      const bool is_full = take(request, id, *buffer, at.taken, batch);
      builder_.complete(batch);
      if (is_full) break;
      const std::optional<BufferId> next = cache_->after(id, *buffer);
      at.dry = !next;
      if (next) at = {.epoch = at.epoch, .window = (next->block_set << kPartBits) | next->part};
    }
    return at;
  }

  std::string waiting_for() const override { return files_.oldest(); }

 private:
  /// Adds the lane's entries from `taken` on. True if it has come to an example for which the batch
  /// has no room.
  bool take(const SliceRequest& request, const BufferId& id, const ShuffleBuffer& buffer,
            std::uint64_t& taken, Batch& batch) {
    const auto lane = static_cast<std::uint32_t>(index_of(request.lane));
    const std::uint64_t groups = cache_->plan().groups();
    const std::uint64_t members = request.lanes / groups;
    // Each buffer starts with another lane, or the first lane would get every remainder.
    const Block share{.index = ((lane / groups) + id.block_set + id.part) % members,
                      .count = members};
    const std::uint64_t size = buffer.entries.size();
    Ordering ordering{.is_contiguous = order_.is_contiguous};
    const bool is_all = cache_->plan().has_one_block_set() && id.part == 0 && buffer.is_last;
    if (order_.shuffle && (split_ == Split::train || !is_all || samples_evaluation(job_, size))) {
      ordering.shuffle =
          order_.shuffle->with(id.epoch).with(id.group).with(id.block_set).with(id.part);
    }
    const LaneOrder order(size, share, ordering);

    // Shuffled entries miss the cache, so several are fetched at once.
    std::array<std::uint64_t, kEntriesAtOnce> numbers{};
    std::array<const float*, kEntriesAtOnce> entries{};
    while (const std::size_t count = order.list(taken, numbers)) {
      for (std::size_t i = 0; i < count; ++i) entries[i] = buffer.entries[numbers[i]];
      for (const float* entry : std::span(entries).first(count)) prefetch_entry(entry);
      for (const float* entry : std::span(entries).first(count)) {
        if (!builder_.add(request, entry, &buffer == kept_.get(), batch)) return true;
        ++taken;
      }
    }
    return false;
  }

  Job job_;
  Split split_;
  LaneSizes sizes_;
  Ordering order_;
  WatchedFiles files_;
  CheckedFiles checked_;
  RecordSource source_;
  EntryWriter writer_;
  /// The buffer that holds all the data, if one does: its images need decoding only once.
  std::shared_ptr<const ShuffleBuffer> kept_;
  SliceBuilder builder_;
  std::optional<BufferCache> cache_;
};

}  // namespace

std::unique_ptr<Dataset> open_streaming_dataset(const Job& job, Split split, Listing listing,
                                                const LaneSizes& sizes) {
  return std::make_unique<StreamingDataset>(job, split, std::move(listing), sizes);
}

}  // namespace holdfast
