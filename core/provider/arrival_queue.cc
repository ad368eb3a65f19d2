#include "core/provider/arrival_queue.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace holdfast {

void ArrivalQueue::see(std::vector<Arrival> arrivals, Instant from, Instant to) {
  const std::vector<Entry> before = std::exchange(entries_, {});
  std::unordered_map<std::uint64_t, const Entry*> by_id;
  for (const Entry& entry : before) by_id[entry.arrival.id] = &entry;
  for (Arrival& arrival : arrivals) {
    Entry& entry =
        entries_.emplace_back(Entry{.arrival = std::move(arrival), .unchanged_since = to});
    const auto found = by_id.find(entry.arrival.id);
    if (found == by_id.end() || found->second->arrival.stamp != entry.arrival.stamp) continue;
    const Entry& old = *found->second;
    entry.unchanged_since = old.unchanged_since;
    entry.is_settled = from - old.unchanged_since >= settle_;
    if (old.aside_until > from) entry.aside_until = old.aside_until;
  }
}

const Arrival* ArrivalQueue::next() const {
  const std::optional<double> first = earliest();
  if (!first) return nullptr;
  const double end = *first <= began_ ? began_ : *first + (to_seconds(settle_) / 2);
  // Once the earliest has settled, all of its burst has been seen.
  const auto is_earliest = [&](const Entry& entry) {
    return !entry.aside_until && entry.arrival.time == *first;
  };
  const auto is_in_burst = [&](const Entry& entry) {
    return !entry.aside_until && entry.arrival.time <= end;
  };
  const Entry& chosen = *std::ranges::find_if(entries_, is_in_burst);
  return chosen.is_settled && std::ranges::find_if(entries_, is_earliest)->is_settled
             ? &chosen.arrival
             : nullptr;
}

void ArrivalQueue::remove(std::uint64_t id) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.arrival.id == id; });
}

void ArrivalQueue::set_aside(std::uint64_t id, Instant until) {
  for (Entry& entry : entries_) {
    if (entry.arrival.id == id) entry.aside_until = until;
  }
}

bool ArrivalQueue::is_settling() const {
  return !std::ranges::all_of(entries_, &Entry::is_settled);
}

std::size_t ArrivalQueue::size() const {
  return std::ranges::count(entries_, std::optional<Instant>(), &Entry::aside_until);
}

std::optional<double> ArrivalQueue::earliest() const {
  std::optional<double> first;
  for (const Entry& entry : entries_) {
    if (!entry.aside_until)
      first = std::min(entry.arrival.time, first.value_or(entry.arrival.time));
  }
  return first;
}

}  // namespace holdfast
