#include "core/params/row_table.h"

#include <algorithm>
#include <bit>

#include "core/base/copy.h"
#include "core/base/error.h"
#include "core/params/copy_row.h"

namespace holdfast {
namespace {

// An entry's value is a row's number with this bit set, or else a count of occurrences.
constexpr auto kHasRow = static_cast<std::uint32_t>(RowPool::kMostRows);

bool has_row(const RowIndex::Entry& entry) { return entry.value >= kHasRow; }
RowPool::Number row_of(const RowIndex::Entry& entry) {
  return static_cast<RowPool::Number>(entry.value - kHasRow);
}
std::uint32_t value_for(RowPool::Number row) { return static_cast<std::uint32_t>(row) + kHasRow; }

constexpr std::size_t kLineFloats = 16;
/// Expired ids take at most this share more memory than the others.
constexpr std::size_t kSweepsPerLifetime = 4;
/// A node of the map of entries that are set aside, with its bucket.
constexpr std::size_t kSetAsideBytes = 56;
/// Sorting and finding an id takes about as long as walking past so many.
constexpr std::size_t kIdsForEachLogged = 32;
constexpr std::size_t kShortestChangeLog = 1 << 12;
/// The log is sorted between two steps.
constexpr std::size_t kLongestChangeLog = 1 << 20;

}  // namespace

RowTable::RowTable(const Job& job, const TableLayout& layout, IdRange range, Step version)
    : layout_(layout),
      optimizer_(job, layout),
      first_values_(RandomKey(job.seed).with("rows").with(layout.name)),
      range_(range),
      version_(version),
      index_(range),
      rows_(optimizer_.stride()),
      logs_changes_(job.data.follow) {
  if (logs_changes_) changes_ = {.since = version};
}

std::size_t RowTable::bytes() const {
  return index_.bytes() + rows_.bytes() +
         (snapshot_ ? snapshot_->set_aside.size() * kSetAsideBytes : 0);
}

RowTable::Entries RowTable::look_up(std::span<const RowId> ids, std::size_t floats) const {
  for (const RowId id : ids) index_.prefetch(id);
  Entries entries;
  for (std::size_t place = 0; place < ids.size(); ++place) {
    const Entry* entry = entries[place] = index_.find(ids[place]);
    if (entry == nullptr || !has_row(*entry)) continue;
    const float* row = rows_[row_of(*entry)].data();
    for (std::size_t line = 0; line < floats; line += kLineFloats) prefetch_line(row + line);
  }
  return entries;
}

void RowTable::read(Step version, std::span<const RowId> ids, std::span<float> rows,
                    const ThreadPool& threads) const {
  expect(version + 1 >= version_ && version <= version_ + 1, "a read is of a near version");
  threads.share(
      ids.size(), kRunIds, [&](std::size_t first, std::size_t end, std::size_t /*thread*/) {
        const Entries entries = look_up(ids.subspan(first, end - first), width());
        for (std::size_t place = first; place < end; ++place) {
          show(ids[place], entries[place - first], version, rows.subspan(place * width(), width()));
        }
      });
  if (version < version_) undo_.overlay(ids, rows);
}

void RowTable::read_as_saved(std::span<const RowId> ids, std::span<float> rows) const {
  std::ranges::fill(rows, 0.0F);
  for (std::size_t first = 0; first < ids.size(); first += kRunIds) {
    const std::span<const RowId> run = ids.subspan(first, std::min(kRunIds, ids.size() - first));
    const Entries entries = look_up(run, width());
    for (std::size_t place = 0; place < run.size(); ++place) {
      const Entry* entry = entries[place];
      if (entry == nullptr || !has_row(*entry) ||
          has_expired(layout_.policy, version_, entry->seen))
        continue;
      copy_row(rows_[row_of(*entry)].data(), width(), &rows[(first + place) * width()]);
    }
  }
}

void RowTable::find_updated(std::span<const RowId> ids, std::vector<Updated>& updated) {
  constexpr std::size_t kSlotsPerId = 4;
  const std::span<const RowId> touched = undo_.ids;
  updated.resize(touched.empty() ? 0 : ids.size());
  if (updated.empty()) return;
  const std::size_t mask = (kSlotsPerId * std::bit_ceil(touched.size())) - 1;
  if (updated_places_.empty()) {
    updated_places_.resize(mask + 1);
    for (std::uint32_t place = 0; place < touched.size(); ++place) {
      std::size_t slot = touched[place] & mask;
      while (updated_places_[slot] != 0) slot = (slot + 1) & mask;
      updated_places_[slot] = place + 1;
    }
  }
  // Whether an id was touched is a toss of a coin, so only a collision takes a branch.
  std::size_t count = 0;
  for (std::uint32_t asked = 0; asked < ids.size(); ++asked) {
    for (std::size_t slot = ids[asked] & mask;; slot = (slot + 1) & mask) {
      const auto is_taken = static_cast<std::uint32_t>(updated_places_[slot] != 0);
      const std::uint32_t place = updated_places_[slot] - is_taken;
      const auto is_same = static_cast<std::uint32_t>(touched[place] == ids[asked]);
      if (is_taken > is_same) continue;
      updated[count] = {.asked = asked, .in_update = place};
      count += is_taken;
      break;
    }
  }
  updated.resize(count);
}

void RowTable::read_updated(std::span<const Updated> updated, std::span<float> rows) const {
  for (const Updated& each : updated) {
    if (const float* row = updated_rows_[each.in_update]) {
      copy_row(row, width(), rows.data());
    } else {
      const RowId id = undo_.ids[each.in_update];
      show(id, index_.find(id), version_, rows.first(width()));
    }
    rows = rows.subspan(width());
  }
}

bool RowTable::show(RowId id, const Entry* entry, Step version, std::span<float> weights) const {
  const bool is_known = entry != nullptr && !has_expired(layout_.policy, version, entry->seen);
  if (is_known && has_row(*entry)) {
    copy_row(rows_[row_of(*entry)].data(), width(), weights.data());
    return false;
  }
  const bool is_drawn = (is_known ? entry->value : 0) + 1 >= layout_.policy.min_count;
  is_drawn ? draw(id, weights) : std::fill(weights.begin(), weights.end(), 0.0F);
  return is_drawn;
}

void RowTable::draw(RowId id, std::span<float> weights) const {
  const RandomKey key = first_values_.with(id);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    // Unlike multiplying by the range last, this never gives -0.
    weights[i] = static_cast<float>((2 * key.uniform(i) * layout_.init_range) - layout_.init_range);
  }
}

void RowTable::update(const RowSums& gradient, double weight, const ThreadPool& threads) {
  const std::span<const RowId> ids = weight > 0 ? gradient.ids : std::span<const RowId>();
  undo_.ids.assign(ids.begin(), ids.end());
  undo_.values.resize(ids.size() * width());
  visits_.resize(ids.size());
  updated_rows_.assign(ids.size(), nullptr);
  updated_places_.clear();
  optimizer_.prepare(version_, weight);

  threads.share(ids.size(), kRunIds,
                [&](std::size_t first, std::size_t end, std::size_t /*thread*/) {
                  update_in_place(gradient, first, end);
                });
  for (std::size_t first = 0; first < ids.size(); first += kRunIds) {
    update_the_rest(gradient, first, std::min(first + kRunIds, ids.size()));
  }
  for (std::size_t place = 0; changes_ && place < ids.size(); ++place) {
    if (visits_[place].is_first_change) log_change(ids[place]);
  }
  ++version_;
  sweep();
}

void RowTable::update_in_place(const RowSums& gradient, std::size_t first, std::size_t end) {
  const Entries entries = look_up(std::span(gradient.ids).subspan(first, end - first), stride());
  for (std::size_t place = first; place < end; ++place) {
    Entry* entry = entries[place - first];
    const bool is_drawn = show(gradient.ids[place], entry, version_,
                               std::span(undo_.values).subspan(place * width(), width()));
    const bool is_plain = entry != nullptr && has_row(*entry) &&
                          !has_expired(layout_.policy, version_, entry->seen) &&
                          !is_owed_to_snapshot(*entry);
    visits_[place] = {.is_done = is_plain,
                      .is_drawn = is_drawn,
                      .is_first_change = changes_ && (entry == nullptr ||
                                                      !is_newer_than(changes_->since, *entry))};
    if (!is_plain) continue;
    entry->seen = stamp_of(version_ + 1);
    updated_rows_[place] = rows_[row_of(*entry)].data();
  }
  apply(gradient, first, std::span(updated_rows_).subspan(first, end - first));
}

void RowTable::update_the_rest(const RowSums& gradient, std::size_t first, std::size_t end) {
  std::array<std::size_t, kRunIds> places{};
  std::size_t count = 0;
  for (std::size_t place = first; place < end; ++place) {
    places[count] = place;
    count += visits_[place].is_done ? 0 : 1;
  }
  if (count == 0) return;
  for (const std::size_t place : std::span(places).first(count))
    index_.prefetch(gradient.ids[place]);
  std::array<float*, kRunIds> rows{};
  for (const std::size_t place : std::span(places).first(count)) {
    Entry* entry = index_.find(gradient.ids[place]);
    if (entry != nullptr && is_owed_to_snapshot(*entry)) set_aside(*entry);
    updated_rows_[place] = rows[place - first] = admit(gradient, place, entry);
  }
  apply(gradient, first, std::span(rows).first(end - first));
}

void RowTable::apply(const RowSums& gradient, std::size_t first,
                     std::span<float* const> rows) const {
  optimizer_.apply(std::span(gradient.values).subspan(first * width(), rows.size() * width()),
                   rows);
}

float* RowTable::admit(const RowSums& gradient, std::size_t place, Entry* entry) {
  const RowId id = gradient.ids[place];
  std::uint64_t count = gradient.occurrences[place];
  if (entry == nullptr) {
    entry = &index_.add({.id = id, .value = 1});
  } else if (has_expired(layout_.policy, version_, entry->seen)) {
    release(*entry);
  } else if (has_row(*entry)) {
    entry->seen = stamp_of(version_ + 1);
    return rows_[row_of(*entry)].data();
  } else {
    count += entry->value;
  }

  entry->seen = stamp_of(version_ + 1);
  if (count < layout_.policy.min_count) {
    entry->value = static_cast<std::uint32_t>(count);
    return nullptr;
  }
  entry->value = value_for(rows_.take());
  const std::span<float> row = rows_[row_of(*entry)];
  if (visits_[place].is_drawn) {
    copy_row(&undo_.values[place * width()], width(), row.data());
  } else {
    draw(id, row.first(width()));
  }
  optimizer_.start(row);
  return row.data();
}

void RowTable::sweep() {
  if (!layout_.policy.expire_after_steps) return;
  const Step lifetime = *layout_.policy.expire_after_steps;
  const Step oldest_readable = snapshot_ ? snapshot_->version : version_ - 1;
  index_.sweep((lifetime / kSweepsPerLifetime) + 1, [&](const Entry& entry) {
    if (age_at(version_, entry.seen) < lifetime + (version_ - oldest_readable)) return false;
    release(entry);
    return true;
  });
}

void RowTable::append(const Entry& entry, RowRun& run) const {
  run.add({.id = entry.id, .seen = entry.seen, .occurrences = has_row(entry) ? 0 : entry.value},
          has_row(entry) ? rows_[row_of(entry)] : std::span<float>());
}

std::uint32_t RowTable::clone(std::span<const float> row) {
  const RowPool::Number copy = rows_.take();
  copy_floats(row, rows_[copy]);
  return value_for(copy);
}

void RowTable::release(const Entry& entry) {
  if (has_row(entry)) rows_.release(row_of(entry));
}

std::optional<RowId> RowTable::copy_out(RowId from, std::size_t bytes, RowRun& run) const {
  run.clear();
  return index_.walk(from, [&](const Entry& entry) {
    if (run.bytes() >= bytes) return false;
    append(entry, run);
    return true;
  });
}

void RowTable::copy_in(const RowRun& run) {
  run.for_each(stride(), [&](const RowHead& head, std::span<const float> row) {
    const Entry& entry = index_.add({.id = head.id,
                                     .seen = head.seen,
                                     .value = head.has_row() ? clone(row) : head.occurrences});
    // A follower gets rows while it goes on with updates.
    if (changes_ && is_newer_than(changes_->since, entry)) log_change(head.id);
  });
}

void RowTable::log_change(RowId id) {
  changes_->ids.push_back(id);
  if (changes_->ids.size() >
      std::clamp(ids() / kIdsForEachLogged, kShortestChangeLog, kLongestChangeLog))
    changes_.reset();
}

void RowTable::open_snapshot(Step since) {
  expect(!snapshot_, "a table has one snapshot at a time");
  snapshot_ = {.version = version_, .since = since, .next = range_.first};
  if (changes_ && since > 0 && since >= changes_->since) {
    std::vector<RowId>& ids = snapshot_->ids.emplace(std::move(changes_->ids));
    std::ranges::sort(ids);
    // An id that has expired and come back is there twice.
    ids.erase(std::ranges::unique(ids).begin(), ids.end());
  }
  if (logs_changes_) changes_ = {.since = version_};
}

bool RowTable::is_newer_than(Step version, const Entry& entry) const {
  return age_at(version_, entry.seen) < version_ - version;
}

bool RowTable::belongs_to_snapshot(const Entry& entry) const {
  return !is_newer_than(snapshot_->version, entry) &&
         (snapshot_->since == 0 || is_newer_than(snapshot_->since, entry)) &&
         !has_expired(layout_.policy, snapshot_->version, entry.seen);
}

bool RowTable::is_owed_to_snapshot(const Entry& entry) const {
  return snapshot_ && entry.id >= snapshot_->next && belongs_to_snapshot(entry);
}

void RowTable::set_aside(const Entry& entry) {
  Entry& copy = snapshot_->set_aside[entry.id] = entry;
  if (!has_row(entry)) return;
  copy.value = clone(rows_[row_of(entry)]);
  ++snapshot_->rows;
}

void RowTable::take_for_snapshot(const Entry& entry, RowRun& run) {
  if (belongs_to_snapshot(entry)) return append(entry, run);
  if (!is_newer_than(snapshot_->version, entry)) return;
  if (const auto kept = snapshot_->set_aside.extract(entry.id)) {
    append(kept.mapped(), run);
    release(kept.mapped());
    if (has_row(kept.mapped())) --snapshot_->rows;
  }
}

bool RowTable::read_snapshot(std::size_t bytes, RowRun& run) {
  run.clear();
  std::size_t passed = 0;
  const auto take = [&](const Entry& entry) {
    if (run.bytes() + (passed++ * sizeof(Entry)) >= bytes) return false;
    take_for_snapshot(entry, run);
    return true;
  };
  std::optional<RowId> next;
  if (const std::optional<std::vector<RowId>>& ids = snapshot_->ids) {
    for (auto id = std::ranges::lower_bound(*ids, snapshot_->next); id != ids->end() && !next;
         ++id) {
      if (const Entry* entry = index_.find(*id); entry != nullptr && !take(*entry)) next = *id;
    }
  } else {
    next = index_.walk(snapshot_->next, take);
  }
  if (next) {
    snapshot_->next = *next;
  } else {
    close_snapshot();
  }
  return next.has_value();
}

void RowTable::close_snapshot() {
  if (!snapshot_) return;
  for (const auto& [id, entry] : snapshot_->set_aside) release(entry);
  snapshot_.reset();
}

std::size_t RowTable::set_aside_bytes() const {
  return snapshot_ ? snapshot_->set_aside.size() * (kSetAsideBytes + (stride() * sizeof(float)))
                   : 0;
}

}  // namespace holdfast
