#include "checkpoint/live_table.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "core/base/copy.h"

namespace holdfast {
namespace {

// What is done in one turn with the lock.
constexpr std::size_t kAddedAtOnce = 256;
constexpr std::size_t kSweptAtOnce = 4096;
/// With so many slots swept for each new row, expired rows stay under a fifth of the table.
constexpr std::size_t kSweptForEachAdded = 8;
/// How far ahead the index is fetched, so that the cache misses of several ids overlap.
constexpr std::size_t kIdsAhead = 16;
constexpr std::size_t kIndexBytesForARow = 24;

// An entry's value may not be 0.
RowPool::Number number_in(const RowIndex::Entry& entry) {
  return static_cast<RowPool::Number>(entry.value - 1);
}
std::uint32_t entry_value(RowPool::Number row) { return static_cast<std::uint32_t>(row) + 1; }

}  // namespace

LiveTable::LiveTable(TableLayout layout) : layout_(std::move(layout)), rows_(layout_.width) {}

std::size_t LiveTable::bytes() const {
  std::size_t bytes = index_.bytes() + rows_.bytes();
  for (const Staged& staged : staged_) {
    bytes += staged.changes.stamps.size() *
             (sizeof(RowId) + sizeof(Stamp) + (layout_.width * sizeof(float)));
  }
  return bytes;
}

std::uint64_t LiveTable::bytes_for(const TableLayout& layout, std::uint64_t rows) {
  return rows * (kIndexBytesForARow + (layout.width * sizeof(float)));
}

void LiveTable::read(Step version, Lookup& lookup) const {
  const std::vector<RowId>& ids = lookup.gradient.ids;
  lookup.is_unknown.assign(ids.size(), false);
  std::unique_lock entering(entrance_);
  const std::shared_lock lock(mutex_);
  entering.unlock();
  std::size_t fetched = 0;
  for (std::size_t place = 0; place < ids.size(); ++place) {
    while (fetched < std::min(ids.size(), place + kIdsAhead)) index_.prefetch(ids[fetched++]);
    float* const into = &lookup.rows[place * layout_.width];
    if (const float* row = find(version, ids[place])) {
      std::copy_n(row, layout_.width, into);
    } else {
      std::fill_n(into, layout_.width, 0.0F);
      lookup.is_unknown[place] = true;
    }
  }
}

const float* LiveTable::find(Step version, RowId id) const {
  for (const Staged& staged : std::views::reverse(staged_)) {
    if (staged.version > version) continue;
    const auto& [rows, stamps] = staged.changes;
    const auto at = std::ranges::lower_bound(rows.ids, id);
    if (at == rows.ids.end() || *at != id) continue;
    const auto place = static_cast<std::size_t>(at - rows.ids.begin());
    return has_expired(layout_.policy, version, stamps[place])
               ? nullptr
               : &rows.values[place * layout_.width];
  }
  const RowIndex::Entry* entry = index_.find(id);
  if (entry == nullptr || has_expired(layout_.policy, version, entry->seen)) return nullptr;
  return rows_[number_in(*entry)].data();
}

void LiveTable::exclusively(const std::function<void()>& change) {
  const std::scoped_lock waiting(entrance_);
  const std::scoped_lock lock(mutex_);
  change();
}

void LiveTable::reserve(std::size_t rows) {
  index_.reserve(rows, [this](const std::function<void()>& change) { exclusively(change); });
  reserved_ = std::max(reserved_, rows);
}

std::size_t LiveTable::put(const StampedRows& changes) {
  const std::vector<RowId>& ids = changes.rows.ids;
  const auto row_at = [&](std::size_t place) {
    return std::span(changes.rows.values).subspan(place * layout_.width, layout_.width);
  };
  std::vector<std::size_t> added;
  for (std::size_t place = 0; place < ids.size(); ++place) {
    if (place + kIdsAhead < ids.size()) index_.prefetch(ids[place + kIdsAhead]);
    if (RowIndex::Entry* entry = index_.find(ids[place])) {
      entry->seen = changes.stamps[place];
      copy_floats(row_at(place), rows_[number_in(*entry)]);
    } else {
      added.push_back(place);
    }
  }

  // A tenth beyond what was reserved, the index would soon grow by itself, with the readers kept
  // out.
  if (const std::size_t wanted = rows() + added.size(); wanted > reserved_ + (reserved_ / 10)) {
    reserve(wanted + (wanted / 4));
  }
  std::array<RowPool::Number, kAddedAtOnce> numbers{};
  for (std::size_t first = 0; first < added.size(); first += kAddedAtOnce) {
    const auto places =
        std::span(added).subspan(first, std::min(kAddedAtOnce, added.size() - first));
    exclusively(
        [&] { std::generate_n(numbers.begin(), places.size(), [&] { return rows_.take(); }); });
    // Outside the lock, since this is what touches new pages.
    for (std::size_t i = 0; i < places.size(); ++i) {
      copy_floats(row_at(places[i]), rows_[numbers[i]]);
      index_.prefetch(ids[places[i]]);
    }
    exclusively([&] {
      for (std::size_t i = 0; i < places.size(); ++i) {
        index_.add({.id = ids[places[i]],
                    .seen = changes.stamps[places[i]],
                    .value = entry_value(numbers[i])});
      }
    });
  }
  return added.size();
}

void LiveTable::stage(Step version, StampedRows changes) {
  exclusively([&] { staged_.push_back({version, std::move(changes)}); });
}

void LiveTable::apply_up_to(Step version) {
  while (!staged_.empty() && staged_.front().version <= version) {
    // Orders the last reads of earlier versions before these writes.
    exclusively([] {});
    const std::size_t added = put(staged_.front().changes);
    Staged applied;
    exclusively([&] {
      applied = std::move(staged_.front());
      staged_.pop_front();
    });
    sweep(applied.version, added);
  }
}

void LiveTable::sweep(Step version, std::size_t added) {
  if (!layout_.policy.expire_after_steps) return;
  const std::size_t calls = (index_.bytes() / sizeof(RowIndex::Entry) / kSweptAtOnce) + 1;
  const std::size_t turns = std::min(calls, (added * kSweptForEachAdded / kSweptAtOnce) + 2);
  for (std::size_t turn = 0; turn < turns; ++turn) {
    exclusively([&] {
      index_.sweep(calls, [&](const RowIndex::Entry& entry) {
        if (!has_expired(layout_.policy, version, entry.seen)) return false;
        rows_.release(number_in(entry));
        return true;
      });
    });
  }
}

}  // namespace holdfast
