#include "core/params/row_index.h"

#include <algorithm>
#include <limits>

namespace holdfast {
namespace {

// A segment is between 57% and 80% full, so an id costs 20 to 28 bytes.
constexpr std::size_t kFullPercent = 80;
constexpr std::size_t kGrowthPercent = 140;
constexpr std::size_t kReservedPercent = 70;
constexpr std::size_t kLeastCapacity = 128;

}  // namespace

RowIndex::RowIndex(IdRange range)
    : first_(range.first),
      stretch_(std::numeric_limits<RowId>::max() / (range.last - range.first)) {}

void RowIndex::reserve(std::size_t entries) {
  reserve(entries, [](const std::function<void()>& change) { change(); });
}

void RowIndex::reserve(std::size_t entries,
                       const std::function<void(const std::function<void()>&)>& exclusively) {
  const std::size_t capacity = entries / kSegments * 100 / kReservedPercent;
  for (Segment& segment : segments_) {
    if (capacity <= std::max(segment.capacity, kLeastCapacity)) continue;
    Segment grown = copy_of(segment, capacity);
    exclusively([&] { replace(segment, grown); });
  }
}

RowIndex::Segment RowIndex::copy_of(const Segment& segment, std::size_t capacity) const {
  Segment grown{.memory = Pages(2 * capacity * sizeof(Entry), capacity * sizeof(Entry)),
                .capacity = capacity,
                .size = segment.size};
  std::size_t next = 0;
  const Entry* slot = segment.slots();
  for (std::size_t moved = 0; moved < segment.size; ++slot) {
    if (slot->value == 0) continue;
    next = std::max(next, home_of(slot->id, grown));
    grown.slots()[next++] = *slot;
    ++moved;
  }
  return grown;
}

void RowIndex::replace(Segment& segment, Segment& copy) {
  capacity_ += copy.capacity - segment.capacity;
  std::swap(segment, copy);
}

RowIndex::Entry& RowIndex::add(const Entry& entry) {
  Segment& segment = segments_[segment_of(entry.id)];
  if (segment.size >= segment.capacity * kFullPercent / 100) {
    Segment grown =
        copy_of(segment, std::max(kLeastCapacity, segment.capacity * kGrowthPercent / 100));
    replace(segment, grown);
  }
  Entry* const place = lower_bound(entry.id, segment);
  Entry* slot = place;
  for (Entry carried = entry; carried.value != 0; ++slot) std::swap(carried, *slot);
  ++segment.size;
  ++size_;
  return *place;
}

void RowIndex::sweep(std::size_t calls, const std::function<bool(const Entry&)>& remove) {
  std::size_t budget = (capacity_ / calls) + 1;
  for (std::size_t turn = 0; turn <= kSegments; ++turn) {
    Segment& segment = segments_[swept_segment_];
    // A sweep stops only at a vacant slot, since entries move up into the gaps that it leaves.
    for (std::size_t next = swept_slot_; segment.size > 0; ++swept_slot_) {
      Entry& slot = segment.slots()[swept_slot_];
      if (slot.value == 0 && swept_slot_ >= segment.capacity) break;
      if (slot.value == 0 && budget == 0) return;
      if (budget > 0) --budget;
      if (slot.value == 0) continue;
      const Entry entry = std::exchange(slot, {});
      if (remove(entry)) {
        --segment.size;
        --size_;
      } else {
        next = std::max(next, home_of(entry.id, segment));
        segment.slots()[next++] = entry;
      }
    }
    swept_segment_ = (swept_segment_ + 1) % kSegments;
    swept_slot_ = 0;
  }
}

}  // namespace holdfast
