#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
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
  /// Where a task's examples and lookups are kept. The next task's can be read into the other.
  enum class Bank : std::uint8_t { first, second };
  static Bank other(Bank bank) { return bank == Bank::first ? Bank::second : Bank::first; }

  using Clock = Instant (*)();

  /// `computer`, `tables` and `channel` must outlive the input, and the computer keeps a pointer to
  /// it. `clock` times the reads between slices.
  SliceInput(SliceComputer& computer, std::span<const TableLayout> tables, RowChannel& channel,
             Clock clock);

  /// Whether slices are read first. It never changes, so any thread may ask.
  bool reads_first() const { return reads_first_; }
  /// If they are: reads all of a task's slices.
  void read_all(Bank bank, std::vector<SliceReport>& slices);
  /// By slice and table: what the first `slices` need. Another thread may read their ids, while the
  /// bank is neither being read nor computed.
  std::span<const std::vector<Lookup>> lookups(Bank bank, std::size_t slices) const {
    return std::span(lookups_.at(static_cast<std::size_t>(bank))).first(slices);
  }
  /// Begins to compute the first `slices` of the bank, and copies the shards' answers into their
  /// lookups.
  void begin(Bank bank, std::span<const ShardRows> shards, std::size_t slices);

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
  void read(Bank bank, std::size_t index, SliceReport& slice);
  std::vector<std::vector<Lookup>>& lookups_of(Bank bank) {
    return lookups_.at(static_cast<std::size_t>(bank));
  }

  SliceComputer& computer_;
  std::span<const TableLayout> tables_;
  Clock clock_;
  bool reads_first_ = false;
  Duration reading_time_{};
  /// By bank, slice and table.
  std::array<std::vector<std::vector<Lookup>>, 2> lookups_;
  /// The bank that is being computed.
  Bank bank_ = Bank::first;
};

}  // namespace holdfast
