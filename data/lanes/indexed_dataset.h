#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "data/dataset.h"
#include "data/features/packer.h"
#include "data/listing.h"

// Examples that can be reached by their number need no shuffle buffer: each epoch is one
// permutation of them all. A cursor's `taken` counts the entries that its lane has passed, whether
// or not they were examples.

namespace holdfast {

/// Numbered entries, as data/features/entries.h describes them. One thread at a time may use it.
class IndexedEntries {
 public:
  virtual ~IndexedEntries() = default;

  virtual std::uint64_t size() const = 0;
  /// Overwrites `entry`. Throws as a RecordReader does.
  virtual void write(std::uint64_t number, Words& entry) = 0;
  /// False if the entry is sure to be an example, or else to end the job.
  virtual bool may_be_omitted(std::uint64_t number) const = 0;
  /// Says that the entry will be wanted soon.
  virtual void prefetch(std::uint64_t /*number*/) const {}
  /// As Dataset::waiting_for. Any thread may ask.
  virtual std::string waiting_for() const { return {}; }
};

std::unique_ptr<Dataset> open_indexed_dataset(const Job& job, Split split,
                                              std::unique_ptr<IndexedEntries> entries);

/// The records of a listing that `is_indexed`. It opens the files, and may read them into memory.
/// Throws as a RecordReader does.
std::unique_ptr<IndexedEntries> index_records(const Job& job, Split split, Listing listing);

/// Whether the split's listing is to be indexed: each feature has a file that can seek, and asks no
/// more of it than a shape, `divide_by` or a count of classes. The answer decides the order of a
/// stored job's examples, so the rule may never change. False if a file cannot be opened.
bool can_be_indexed(const Files& files, const Job& job, Split split);

}  // namespace holdfast
