#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/provider/segment.h"

namespace holdfast {

struct ListedSegment {
  Arrival arrival;
  /// As in its Inspection. A new run has no listing until it has looked again, since the files may
  /// have moved.
  std::uint64_t digest = 0;
  std::string listing;
  bool is_scored = false;
};

/// The segments of a job with `data.follow`, in the order of training. The model depends on this
/// list, and not on when anything arrived. It outlasts a run, and each manifest has a copy.
///
/// It has in full only the segments that a kept checkpoint has yet to pass. Of the others it keeps
/// a few numbers while they are in the folder, and for the last `kRemembered` after that.
struct SegmentList {
  static constexpr std::uint64_t kRemembered = 256;

  /// What is remembered of a name, so that it is not taken again.
  struct Taken {
    enum class State : std::uint8_t { present, changed, gone };

    std::uint64_t number = 0;
    std::uint64_t stamp = 0;
    State state = State::present;
    std::uint64_t digest = 0;

    bool operator==(const Taken&) const = default;
  };

  /// When the job's first run began, in seconds since 1970; 0 if there is no list.
  double began = 0;
  /// The number of `open.front()`.
  std::uint64_t first = 0;
  std::vector<ListedSegment> open;
  /// How many segments the newest checkpoint has passed.
  std::uint64_t passed = 0;
  /// By id, the open ones too.
  std::map<std::uint64_t, Taken> taken;

  std::uint64_t end() const { return first + open.size(); }
  /// The number must be from `first` and below `end`.
  ListedSegment& at(std::uint64_t number) { return open.at(number - first); }
  const ListedSegment& at(std::uint64_t number) const { return open.at(number - first); }

  /// A name is new again once it has been seen gone, unless the same file comes back.
  bool is_new(const Arrival& arrival) const;
  /// If the arrival is a segment that has been taken under another name, which has the same
  /// contents
  /// and was written at the same time, this name counts as taken too.
  bool take_as_renamed(const Arrival& arrival, std::uint64_t digest);
  /// Puts the segment in the place of that number, which may be `end`.
  void put(std::uint64_t number, ListedSegment segment);
  /// Takes out a segment that has not been trained on. Those after it move up.
  void drop(std::uint64_t number);
  /// Forgets the details of the segments before this one.
  void trim(std::uint64_t number);

  struct Review {
    /// The entries of `taken` that a scan has shown to be out of date, as they should be.
    std::map<std::uint64_t, Taken> updates;
    /// The paths of the segments that it is the first to show written to since they were passed.
    std::vector<std::string> changed;
  };
  Review review(std::span<const Arrival> arrivals) const;
};

SegmentList without_listings(SegmentList list);

std::string to_json(const SegmentList& list);
/// An empty text is no list. Throws InputError.
SegmentList segment_list_from_json(std::string_view text);

}  // namespace holdfast
