#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "core/base/buffer.h"
#include "core/base/clock.h"
#include "core/params/layout.h"
#include "core/provider/provider.h"
#include "worker/row_channel.h"

namespace holdfast {

/// Brings a task's examples and rows to the provider. If the examples' ids say which rows to pull,
/// all slices are read first. Otherwise each is read just before it is computed, and the provider
/// asks for any rows as it goes. For the compute thread.
class SliceInput {
 public:
  using Clock = Instant (*)();

  /// `computer`, `tables` and `channel` must outlive the input, and the computer keeps a pointer to
  /// it. `clock` times the reads between slices.
  SliceInput(SliceComputer& computer, std::span<const TableLayout> tables, RowChannel& channel,
             Clock clock);

  /// Whether slices are read first. It never changes, so any thread may ask.
  bool reads_first() const { return reads_first_; }
  /// If they are: reads all of a task's slices, unless `read_ahead` has.
  void read_all(std::vector<SliceReport>& slices);
  /// If they are: reads slices that the next task will probably ask for.
  void read_ahead(std::vector<SliceReport> slices);
  /// By slice and table: what the first `slices` need.
  std::span<const std::vector<Lookup>> lookups(std::size_t slices) const {
    return std::span(lookups_).first(slices);
  }
  /// Copies the shards' answers into the lookups of the first `slices`.
  void take_rows(std::span<const Payload> shards, std::size_t slices) {
    copy_rows(tables_, shards, std::span(lookups_).first(slices));
  }

  /// A slice that is ready to compute.
  struct Ready {
    std::size_t slot = 0;
    std::span<Lookup> lookups;
  };
  /// Makes the task's slice `index` ready, which means reading it unless that was done first.
  Ready prepare(std::size_t index, SliceReport& slice);
  /// The time that `prepare` has spent since the last call.
  Duration take_reading_time() { return std::exchange(reading_time_, {}); }

 private:
  void read(std::size_t slot, SliceReport& slice);

  SliceComputer& computer_;
  std::span<const TableLayout> tables_;
  Clock clock_;
  bool reads_first_ = false;
  Duration reading_time_{};
  /// By slot and table.
  std::vector<std::vector<Lookup>> lookups_;
  /// What the slots hold, if it was read ahead.
  std::vector<SliceReport> ahead_;
};

}  // namespace holdfast
