#include "worker/slice_input.h"

namespace holdfast {
namespace {

std::size_t slot_of(SliceInput::Bank bank, std::size_t index) {
  return (2 * index) + static_cast<std::size_t>(bank);
}

}  // namespace

SliceInput::SliceInput(SliceComputer& computer, std::span<const TableLayout> tables,
                       RowChannel& channel, Clock clock)
    : computer_(computer), tables_(tables), clock_(clock) {
  const auto pull = [this, &channel](std::vector<Lookup>& lookups) {
    copy_rows(tables_, channel.pull(lookups), {&lookups, 1});
  };
  reads_first_ = !tables.empty() && !computer.take_row_source(pull);
}

void SliceInput::read(Bank bank, std::size_t index, SliceReport& slice) {
  std::vector<std::vector<Lookup>>& lookups = lookups_of(bank);
  if (index >= lookups.size()) lookups.resize(index + 1);
  lookups[index].resize(tables_.size());
  if (!slice.request.from.dry) return computer_.read(slot_of(bank, index), slice, lookups[index]);
  slice.next = slice.request.from;
  for (Lookup& lookup : lookups[index]) lookup.gradient.ids.clear();
}

void SliceInput::read_all(Bank bank, std::vector<SliceReport>& slices) {
  for (std::size_t index = 0; index < slices.size(); ++index) read(bank, index, slices[index]);
}

void SliceInput::begin(Bank bank, std::span<const ShardRows> shards, std::size_t slices) {
  bank_ = bank;
  if (reads_first_) copy_rows(tables_, shards, std::span(lookups_of(bank)).first(slices));
}

SliceInput::Ready SliceInput::prepare(std::size_t index, SliceReport& slice) {
  if (reads_first_) return {.slot = slot_of(bank_, index), .lookups = lookups_of(bank_)[index]};
  const Instant began = clock_();
  read(Bank::first, 0, slice);
  reading_time_ += clock_() - began;
  return {.lookups = lookups_of(Bank::first).front()};
}

}  // namespace holdfast
