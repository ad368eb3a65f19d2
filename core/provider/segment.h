#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/base/clock.h"

// With `data.follow` the training data comes in segments, and segment N is epoch N.

namespace holdfast {

/// A segment as workers read it.
struct Segment {
  std::uint64_t number = 0;
  /// The file or the folder, for people.
  std::string name;
  /// Its files and their contents' digests, in a form that only the provider reads.
  std::string listing;

  bool operator==(const Segment&) const = default;
};

/// A segment travels in one message.
inline constexpr std::size_t kMostSegmentListingBytes = std::size_t{2} << 20U;

/// A file or a folder that may become a segment.
struct Arrival {
  std::string path;
  /// Stands for its name, wherever the followed folder lies.
  std::uint64_t id = 0;
  /// Changes when it is written to.
  std::uint64_t stamp = 0;
  /// When that last happened, or it got its name, in seconds since 1970 by the storage's clock.
  double time = 0;
};

struct FolderScan {
  /// In the order of their names.
  std::vector<Arrival> arrivals;
  /// A folder whose files are not taken, because it has no marker yet; empty if there is none.
  std::string unmarked;
};

/// What a close look at an arrival has shown.
struct Inspection {
  enum class Verdict : std::uint8_t { ready, still_written, has_no_example };

  Verdict verdict = Verdict::ready;
  std::string listing;
  /// Of the contents, wherever they lie.
  std::uint64_t digest = 0;
  std::vector<std::string> warnings;
};

/// Where a job's segments arrive. Calls block, and are for one thread at a time. They throw
/// InputError for what is wrong with the folder or the data, and otherwise Error.
class SegmentSource {
 public:
  virtual ~SegmentSource() = default;

  /// All that is there now, whether or not it has been trained on.
  virtual FolderScan scan() = 0;
  /// Far cheaper than a scan. False if the last one is very likely still true.
  virtual bool may_have_changed() = 0;
  /// Lists and checks the files, as is done with any data before step 1.
  virtual Inspection inspect(const Arrival& arrival) = 0;
  /// How often it is worth asking. Any thread may call this.
  virtual Duration poll_interval() const = 0;
};

}  // namespace holdfast
