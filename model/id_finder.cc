#include "model/id_finder.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

namespace holdfast {

void IdFinder::find(std::span<const TableLayout> tables, const Batch& batch,
                    std::vector<Lookup>& lookups) {
  lookups.resize(tables.size());
  for (std::size_t index = 0; index < tables.size(); ++index) {
    Lookup& lookup = lookups[index];
    sort(collect(tables[index], batch, lookup.places));

    RowSums& gradient = lookup.gradient;
    gradient.ids.resize(sorted_.size());
    gradient.occurrences.resize(sorted_.size());
    for (std::uint32_t place = 0; place < sorted_.size(); ++place) {
      gradient.ids[place] = sorted_[place].id;
      gradient.occurrences[place] = sorted_[place].occurrences;
      slots_[sorted_[place].arrival] = place;
    }
    for (std::uint32_t& place : lookup.places) place = slots_[place];
    lookup.rows.resize(sorted_.size() * tables[index].width);
  }
}

// An open hash table, a quarter full at most. Ids are hashes already.
std::span<const IdFinder::Found> IdFinder::collect(const TableLayout& table, const Batch& batch,
                                                   std::vector<std::uint32_t>& places) {
  std::size_t total = 0;
  const auto columns = std::span(table.columns).first(batch.size > 0 ? table.columns.size() : 0);
  for (const std::size_t column : columns) total += batch.columns.at(column).ids.size();
  places.resize(total);
  slots_.assign(4 * std::bit_ceil(total), 0);
  found_.resize(total + 2);

  // Whether an id is new is a toss of a coin, so only a collision takes a branch: a vacant slot
  // points to the first of `found_`, which is made to match.
  const std::size_t mask = slots_.size() - 1;
  std::uint32_t next = 1;
  auto place = places.begin();
  for (const std::size_t column : columns) {
    for (const RowId id : batch.columns[column].ids) {
      found_[0].id = id;
      std::size_t slot = id & mask;
      while (found_[slots_[slot]].id != id) slot = (slot + 1) & mask;
      const auto is_new = static_cast<std::uint32_t>(slots_[slot] == 0);
      found_[next] = {.id = id, .arrival = next};
      *place++ = slots_[slot] += is_new * next;
      next += is_new;
    }
  }
  for (const std::uint32_t arrival : places) ++found_[arrival].occurrences;
  return std::span(found_).subspan(1, next - 1);
}

// Dealing evenly spread ids by their first bits leaves each within a few places of its own.
void IdFinder::sort(std::span<const Found> distinct) {
  const std::size_t buckets = 2 * std::bit_ceil(distinct.size());
  const int shift = std::numeric_limits<RowId>::digits - std::countr_zero(buckets);
  const std::span<std::uint32_t> starts = std::span(slots_).first(buckets);
  std::ranges::fill(starts, 0);
  for (const Found& found : distinct) ++starts[found.id >> shift];
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0U);

  sorted_.resize(distinct.size());
  for (const Found& found : distinct) sorted_[starts[found.id >> shift]++] = found;
  for (std::size_t next = 1; next < sorted_.size(); ++next) {
    for (std::size_t at = next; at > 0 && sorted_[at].id < sorted_[at - 1].id; --at) {
      std::swap(sorted_[at], sorted_[at - 1]);
    }
  }
}

}  // namespace holdfast
