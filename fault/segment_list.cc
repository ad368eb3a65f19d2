#include "fault/segment_list.h"

#include <fmt/core.h>

#include <unordered_map>
#include <utility>

#include <algorithm>
#include "report/json.h"

namespace holdfast {

bool SegmentList::is_new(const Arrival& arrival) const {
  const auto found = taken.find(arrival.id);
  return found == taken.end() ||
         (found->second.state == Taken::State::gone && found->second.stamp != arrival.stamp);
}

bool SegmentList::take_as_renamed(const Arrival& arrival, std::uint64_t digest) {
  const auto same = std::ranges::find_if(taken, [&](const auto& entry) {
    return entry.second.stamp == arrival.stamp && entry.second.digest == digest;
  });
  if (same == taken.end()) return false;
  taken[arrival.id] = {.number = same->second.number, .stamp = arrival.stamp, .digest = digest};
  return true;
}

void SegmentList::put(std::uint64_t number, ListedSegment segment) {
  taken[segment.arrival.id] = {
      .number = number, .stamp = segment.arrival.stamp, .digest = segment.digest};
  if (number == end()) open.emplace_back();
  at(number) = std::move(segment);
  // Only now, when the folder is known to be there: a mount that fails may look like an empty one.
  std::erase_if(taken, [&](const auto& entry) {
    return entry.second.state == Taken::State::gone && entry.second.number + kRemembered < number;
  });
}

void SegmentList::drop(std::uint64_t number) {
  std::erase_if(taken, [&](const auto& entry) { return entry.second.number == number; });
  for (auto& [id, later] : taken) {
    if (later.number > number) --later.number;
  }
  open.erase(open.begin() + static_cast<std::ptrdiff_t>(number - first));
}

void SegmentList::trim(std::uint64_t number) {
  for (; first < number && !open.empty(); ++first) open.erase(open.begin());
}

SegmentList::Review SegmentList::review(std::span<const Arrival> arrivals) const {
  std::unordered_map<std::uint64_t, const Arrival*> by_id;
  for (const Arrival& arrival : arrivals) by_id[arrival.id] = &arrival;
  Review review;
  for (const auto& [id, before] : taken) {
    if (before.number >= passed) continue;
    Taken now = before;
    if (const auto found = by_id.find(id); found == by_id.end()) {
      now.state = Taken::State::gone;
    } else if (found->second->stamp == before.stamp) {
      now.state = Taken::State::present;
    } else if (before.state == Taken::State::present) {
      now.state = Taken::State::changed;
      review.changed.push_back(found->second->path);
    }
    if (now != before) review.updates[id] = now;
  }
  return review;
}

SegmentList without_listings(SegmentList list) {
  for (ListedSegment& segment : list.open) segment.listing.clear();
  return list;
}

std::string to_json(const SegmentList& list) {
  if (list.began == 0) return "";
  Json open = Json::array();
  for (const auto& [arrival, digest, listing, is_scored] : list.open) {
    open.push_back({{"path", arrival.path},
                    {"id", arrival.id},
                    {"stamp", arrival.stamp},
                    {"arrived", arrival.time},
                    {"digest", digest},
                    {"listing", listing},
                    {"is_scored", is_scored}});
  }
  Json taken = Json::array();
  for (const auto& [id, entry] : list.taken)
    taken.push_back({id, entry.number, entry.stamp, entry.state, entry.digest});
  return dump({{"began", list.began},
               {"first", list.first},
               {"passed", list.passed},
               {"open", open},
               {"taken", taken}},
              -1);
}

SegmentList segment_list_from_json(std::string_view text) try {
  if (text.empty()) return {};
  const Json json = Json::parse(text);
  SegmentList list{
      .began = json.at("began"), .first = json.at("first"), .passed = json.at("passed")};
  for (const Json& segment : json.at("open")) {
    list.open.push_back({.arrival = {.path = segment.at("path"),
                                     .id = segment.at("id"),
                                     .stamp = segment.at("stamp"),
                                     .time = segment.at("arrived")},
                         .digest = segment.at("digest"),
                         .listing = segment.at("listing"),
                         .is_scored = segment.at("is_scored")});
  }
  for (const Json& entry : json.at("taken")) {
    list.taken[entry.at(0).get<std::uint64_t>()] = {
        .number = entry.at(1), .stamp = entry.at(2), .state = entry.at(3), .digest = entry.at(4)};
  }
  return list;
} catch (const Json::exception& error) {
  throw InputError(fmt::format("the list of segments is damaged: {}", error.what()));
}

}  // namespace holdfast
