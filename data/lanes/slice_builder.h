#pragma once

#include <cstdint>
#include <map>

#include "data/dataset.h"
#include "data/features/entries.h"

namespace holdfast {

/// Fills one slice's batch after another from entries, and holds the damaged ones to
/// `data.max_bad_records`. One thread at a time may use it. `job` must outlive it.
class SliceBuilder {
 public:
  /// If it `defers`, wide numbers are copied only by `complete`, and entries must last until then.
  SliceBuilder(const Job& job, Split split, bool defers)
      : data_(job.data), split_(split), entries_(job, defers) {}

  /// Empties `batch` for the slice.
  void begin(const SliceRequest& request, Batch& batch);
  /// Makes room in `batch`, so that a short slice does not leave it too small for a full one.
  void reserve(Batch& batch, std::size_t examples) const { entries_.reserve(batch, examples); }

  /// Adds the entry to `batch` as an example or as an omission. Returns false, and adds nothing,
  /// for an example that the batch has no room for. Throws InputError for one damaged record too
  /// many. `will_last` is EntryReader::open's.
  bool add(const SliceRequest& request, const float* entry, bool will_last, Batch& batch) {
    const EntryKind kind = entries_.open(entry, will_last);
    if (kind != EntryKind::example) {
      omit(request, kind, batch);
      return true;
    }
    if (batch.size == request.examples) return false;
    entries_.append(batch);
    return true;
  }

  void complete(Batch& batch) { entries_.complete(batch); }

 private:
  void omit(const SliceRequest& request, EntryKind kind, Batch& batch);

  const DataSpec& data_;
  Split split_;
  EntryReader entries_;
  /// The damaged records of each lane since its start.
  std::map<LaneId, std::uint64_t> damaged_;
};

}  // namespace holdfast
