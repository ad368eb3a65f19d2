#include "collectives/pairwise_group.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/copy.h"
#include "base/pages.h"
#include "compute/cpu/vector.h"

namespace holdfast {
namespace {

/// Partial sums stay in the first-level cache.
constexpr std::size_t kSumFloats = 2048;

/// From the first term to the last. `sum` may be any of them.
void add_in_order(Communicator::Runs terms, std::span<float> sum) {
  std::array<float, kSumFloats> scratch;
  for (std::size_t offset = 0; offset < sum.size(); offset += kSumFloats) {
    const std::size_t count = std::min(kSumFloats, sum.size() - offset);
    std::span<const float> partial = terms.front().subspan(offset, count);
    for (std::size_t term = 1; term < terms.size(); ++term) {
      const std::span<float> next =
          term + 1 == terms.size() ? sum.subspan(offset, count) : std::span(scratch).first(count);
      add(partial, terms[term].subspan(offset, count), next);
      partial = next;
    }
  }
}

/// With some to spare. MPI has the kernel pin what it sends, page by page, so those should be huge.
std::size_t stage_size_for(std::size_t floats) {
  constexpr std::size_t kHugeFloats = kHugePageBytes / sizeof(float);
  const std::size_t size = floats + (floats / 8);
  return size < kHugeFloats / 2 ? size : (size + kHugeFloats - 1) / kHugeFloats * kHugeFloats;
}

bool is_same_memory(std::span<const float> a, std::span<const float> b) {
  return a.data() == b.data() && a.size() == b.size();
}

}  // namespace

std::string PairwiseGroup::Label::describe() const {
  switch (call) {
    case Call::broadcast:
      return fmt::format("a broadcast of {} floats from rank {}", count, index_of(root));
    case Call::reduce_scatter:
      return fmt::format("a sum of {} floats", count);
    case Call::all_gather:
      return fmt::format("an all-gather of {} floats", count);
    case Call::exchange:
      break;
  }
  return "an exchange";
}

PairwiseGroup::PairwiseGroup(Roster roster, Memory memory)
    : roster_(std::move(roster)),
      memory_(memory),
      runs_(roster_.size()),
      sent_(roster_.size()),
      received_(roster_.size()) {
  expect(self() < roster_.size(), "a member is on its roster");
  for (const std::span<const float>& run : runs_) whole_runs_.emplace_back(&run, 1);
}

void PairwiseGroup::broadcast(std::span<float> values, GroupRank root, Instant deadline) {
  expect(index_of(root) < roster_.size(), "a broadcast's root is a member");
  const bool is_root = root == roster_.self;
  std::ranges::fill(runs_, is_root ? values : std::span<float>());
  round({.call = Call::broadcast, .root = root, .count = values.size()}, deadline);
  if (is_root) return;
  expect(runs_[index_of(root)].size() == values.size(), "a broadcast is as long as its label says");
  copy_floats(runs_[index_of(root)], values);
}

void PairwiseGroup::reduce_scatter(std::span<float> values, Instant deadline) {
  for (std::size_t rank = 0; rank < runs_.size(); ++rank) {
    runs_[rank] = share_of(values, rank_at(rank), runs_.size());
  }
  round({.call = Call::reduce_scatter, .count = values.size()}, deadline);
  const std::span<float> own = share_of(values, roster_.self, runs_.size());
  for (const auto term : runs_) expect(term.size() == own.size(), "terms are as long as a share");
  add_in_order(runs_, own);
}

void PairwiseGroup::all_gather(std::span<float> values, Instant deadline) {
  std::ranges::fill(runs_, share_of(values, roster_.self, runs_.size()));
  round({.call = Call::all_gather, .count = values.size()}, deadline);
  for (std::size_t rank = 0; rank < runs_.size(); ++rank) {
    const std::span<float> share = share_of(values, rank_at(rank), runs_.size());
    expect(runs_[rank].size() == share.size(), "a member sends its share");
    if (rank != self()) copy_floats(runs_[rank], share);
  }
}

void PairwiseGroup::all_reduce(std::span<float> values, Instant deadline) {
  reduce_scatter(values, deadline);
  all_gather(values, deadline);
}

Communicator::Runs PairwiseGroup::exchange(Runs runs, Instant deadline) {
  expect(runs.size() == runs_.size(), "an exchange has a run for each member");
  if (runs.data() != runs_.data()) std::ranges::copy(runs, runs_.begin());
  round({.call = Call::exchange}, deadline);
  return runs_;
}

void PairwiseGroup::exchange_parts(std::span<const Runs> parts, Instant deadline) {
  expect(parts.size() == runs_.size(), "an exchange has a run for each member");
  round({.call = Call::exchange}, parts, deadline);
}

void PairwiseGroup::abort(std::string_view why) {
  failure_.record(CollectiveError(std::string(why)));
  on_failure();
}

CollectiveError PairwiseGroup::timed_out(std::span<const GroupRank> awaited,
                                         std::string_view detail) const {
  std::string names;
  for (const GroupRank rank : awaited) {
    names += (names.empty() ? "" : ", ") + roster_.names[index_of(rank)];
  }
  // Of several, all but one may just be held up by that one.
  return CollectiveError(
      fmt::format("waited in vain for {}{}{}", names, detail.empty() ? "" : ": ", detail),
      awaited.size() == 1 ? std::optional(awaited.front()) : std::nullopt);
}

void PairwiseGroup::round(const Label& label, std::span<const Runs> parts, Instant deadline) {
  failure_.throw_if_any();
  if (roster_.size() == 1) return;
  try {
    stage(label, parts);
    swap(sent_, received_, deadline);
    take_received(label);
    return;
  } catch (const CollectiveError& error) {
    failure_.record(error);
  } catch (const Error& error) {
    failure_.record(CollectiveError(error.what(), roster_.self));
  }
  on_failure();
  failure_.throw_if_any();
}

void PairwiseGroup::stage(const Label& label, std::span<const Runs> parts) {
  static_assert(sizeof(Label) <= kLabelFloats * sizeof(float));
  // A run that goes to several members in a row is copied once.
  std::size_t floats = 0;
  std::optional<std::size_t> last;
  for (std::size_t rank = 0; rank < runs_.size(); ++rank) {
    if (rank == self()) continue;
    if (last && std::ranges::equal(parts[rank], parts[*last], is_same_memory)) {
      sent_[rank] = sent_[*last];
      continue;
    }
    sent_[rank] = {.offset = floats, .count = kLabelFloats};
    for (const std::span<const float> part : parts[rank]) sent_[rank].count += part.size();
    floats += (sent_[rank].count + kLabelFloats - 1) / kLabelFloats * kLabelFloats;
    last = rank;
  }

  std::swap(stages_[0], stages_[1]);
  std::shared_ptr<Buffer>& stage = stages_.front();
  if (!stage || stage->values().size() < floats) {
    stage = std::make_shared<Buffer>(stage_size_for(floats), memory_);
  }
  std::size_t copied = 0;
  for (std::size_t rank = 0; rank < runs_.size(); ++rank) {
    if (rank == self()) continue;
    Payload& payload = sent_[rank];
    payload.buffer = stage;
    if (payload.offset < copied) continue;
    std::memcpy(&stage->values()[payload.offset], &label, sizeof label);
    copied = payload.offset + kLabelFloats;
    for (const std::span<const float> part : parts[rank]) {
      copy_floats(part, stage->values().subspan(copied));
      copied += part.size();
    }
  }
}

void PairwiseGroup::take_received(const Label& label) {
  for (std::size_t rank = 0; rank < runs_.size(); ++rank) {
    if (rank == self()) continue;
    expect(received_[rank].size() >= kLabelFloats, "a payload has a label");
    Label theirs;
    std::memcpy(static_cast<void*>(&theirs), received_[rank].data(), sizeof theirs);
    if (theirs != label) {
      throw CollectiveError(fmt::format("{} is in {}, and {} in {}", roster_.names[rank],
                                        theirs.describe(), roster_.names[self()], label.describe()),
                            rank_at(rank));
    }
    runs_[rank] = received_[rank].subspan(kLabelFloats);
  }
}

}  // namespace holdfast
