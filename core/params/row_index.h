#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "core/base/pages.h"
#include "core/params/row_run.h"

namespace holdfast {

/// Unlike the builtin alone, it keeps GCC from dropping its callers as having no effect.
inline void prefetch_line(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

/// A hash table that keeps its ids in order, so that a checkpoint can walk through it bit by bit,
/// between updates, and come out sorted.
///
/// Ids are hashes already. An id's home slot is in proportion to its value, and it sits in the
/// first slot from there that keeps the order. The range is cut into segments that grow one at a
/// time, so that growing needs neither a long pause nor twice the memory. Ids must lie within the
/// range.
class RowIndex {
 public:
  struct Entry {
    RowId id = 0;
    Stamp seen = 0;
    /// For the owner to use, but never 0, which marks a vacant slot.
    std::uint32_t value = 0;
  };

  explicit RowIndex(IdRange range);

  std::size_t size() const { return size_; }
  std::size_t bytes() const { return capacity_ * sizeof(Entry); }

  /// Ids that arrive in order pile up at the start of their segment, unless room is made first.
  void reserve(std::size_t entries);
  /// The same, while other threads call `find`. Each segment is copied beside them, and
  /// `exclusively` must keep them out while it runs the function that puts the copy in place.
  void reserve(std::size_t entries,
               const std::function<void(const std::function<void()>&)>& exclusively);

  void prefetch(RowId id) const {
    const Segment& segment = segments_[segment_of(id)];
    if (segment.capacity == 0) return;
    // An id is usually within a few slots of its home.
    prefetch_line(segment.slots() + home_of(id, segment));
    prefetch_line(segment.slots() + home_of(id, segment) + kSlotsAtOnce - 1);
  }

  /// Null if there is none. Entries move when one is added or removed.
  Entry* find(RowId id) const {
    const Segment& segment = segments_[segment_of(id)];
    if (segment.capacity == 0) return nullptr;
    Entry* slot = lower_bound(id, segment);
    return slot->value != 0 && slot->id == id ? slot : nullptr;
  }

  /// The entry's id must be new. Throws Error if the memory cannot be had.
  Entry& add(const Entry& entry);

  /// Shows `take` the entries in order, starting at `from`, until it returns false. Returns the id
  /// of the one that it refused, or nothing at the end.
  template <class Take>
  std::optional<RowId> walk(RowId from, const Take& take) const {
    for (std::size_t index = segment_of(from); index < kSegments; ++index) {
      const Segment& segment = segments_[index];
      if (segment.capacity == 0) continue;
      const Entry* slot = index == segment_of(from) ? lower_bound(from, segment) : segment.slots();
      for (; slot->value != 0 || slot < segment.slots() + segment.capacity; ++slot) {
        if (slot->value != 0 && !take(*slot)) return slot->id;
      }
    }
    return std::nullopt;
  }

  /// Scans the next part of the table, so that `calls` calls cover all of it, and removes the
  /// entries for which `remove` is true.
  void sweep(std::size_t calls, const std::function<bool(const Entry&)>& remove);

 private:
  static constexpr unsigned kSegmentBits = 6;
  static constexpr std::size_t kSlotsAtOnce = 4;
  static constexpr std::size_t kSegments = std::size_t{1} << kSegmentBits;

  /// Nothing wraps round: entries spill over into as many slots again, mostly untouched.
  struct Segment {
    Pages memory;
    std::size_t capacity = 0;
    std::size_t size = 0;

    Entry* slots() const { return memory.as<Entry>(); }
  };

  /// The id's place in the range, as a fraction of 2^64.
  std::uint64_t fraction_of(RowId id) const { return (id - first_) * stretch_; }
  std::size_t segment_of(RowId id) const { return fraction_of(id) >> (64 - kSegmentBits); }
  std::size_t home_of(RowId id, const Segment& segment) const {
    return static_cast<std::size_t>(
        (__uint128_t{fraction_of(id) << kSegmentBits} * segment.capacity) >> 64U);
  }
  Entry* lower_bound(RowId id, const Segment& segment) const {
    Entry* slot = segment.slots() + home_of(id, segment);
    // No processor could predict where the search ends, so it counts a few slots at a time. Those
    // after a vacant one have later homes, and so greater ids.
    for (std::size_t passed = kSlotsAtOnce; passed == kSlotsAtOnce; slot += passed) {
      passed = 0;
#pragma GCC unroll 4
      for (const Entry& entry : std::span<Entry, kSlotsAtOnce>(slot, kSlotsAtOnce))
        passed +=
            static_cast<std::size_t>(entry.value != 0) & static_cast<std::size_t>(entry.id < id);
    }
    return slot;
  }
  Segment copy_of(const Segment& segment, std::size_t capacity) const;
  /// Swaps the two.
  void replace(Segment& segment, Segment& copy);

  RowId first_;
  std::uint64_t stretch_;
  std::array<Segment, kSegments> segments_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
  std::size_t swept_segment_ = 0;
  std::size_t swept_slot_ = 0;
};

}  // namespace holdfast
