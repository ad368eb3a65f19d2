#include "tests/collectives/checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "base/random.h"

namespace holdfast {
namespace {

using Values = std::vector<float>;
using Draw = float (*)(std::uint64_t bits);

float whole_number(std::uint64_t bits) { return static_cast<float>(bits % 4096); }
float any_bits(std::uint64_t bits) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
}
float fraction(std::uint64_t bits) { return static_cast<float>(bits % 1'000'003) / 7919; }

Values drawn(Draw draw, std::size_t count, RandomKey key) {
  Values values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = draw(key.bits(i));
  return values;
}

Values input_of(const CallCheck& check, Draw draw, std::size_t rank) {
  return drawn(draw, check.count, RandomKey(check.seed).with(rank));
}

Values own_input(const CallCheck& check, Draw draw) {
  return input_of(check, draw, index_of(check.group.roster().self));
}

Values sum_of_inputs(const CallCheck& check, Draw draw) {
  Values sum(check.count);
  for (std::size_t rank = 0; rank < check.group.roster().size(); ++rank) {
    std::ranges::transform(sum, input_of(check, draw, rank), sum.begin(), std::plus());
  }
  return sum;
}

void require_same(std::span<const float> actual, std::span<const float> wanted, const char* call) {
  const auto bits = [](float value) { return std::bit_cast<std::uint32_t>(value); };
  if (std::ranges::equal(actual, wanted, {}, bits, bits)) return;
  throw WrongResult(fmt::format("{} of {} floats is wrong", call, wanted.size()));
}

template <class Call>
void spoiling_on_failure(Values& values, const Call& call) {
  try {
    call();
  } catch (const CollectiveError&) {
    std::ranges::fill(values, -1.0F);
    throw;
  }
}

}  // namespace

void CallCheck::broadcast(GroupRank root) const {
  Values values = own_input(*this, any_bits);
  spoiling_on_failure(values, [&] { group.broadcast(values, root, deadline); });
  require_same(values, input_of(*this, any_bits, index_of(root)), "a broadcast");
}

void CallCheck::all_gather() const {
  Values values = own_input(*this, any_bits);
  spoiling_on_failure(values, [&] { group.all_gather(values, deadline); });
  const std::size_t size = group.roster().size();
  for (std::size_t rank = 0; rank < size; ++rank) {
    const Values theirs = input_of(*this, any_bits, rank);
    require_same(share_of(std::span(values), rank_at(rank), size),
                 share_of(std::span(theirs), rank_at(rank), size), "a share of an all-gather");
  }
}

void CallCheck::exchange() const {
  const auto run = [&](std::size_t from, std::size_t to) {
    const RandomKey key = RandomKey(seed).with(from).with(to);
    return drawn(any_bits, key.below(count + 1, count), key);
  };
  const std::size_t self = index_of(group.roster().self);
  const std::size_t size = group.roster().size();
  Values all;
  all.reserve(size * count);
  std::vector<std::span<const float>> runs;
  for (std::size_t to = 0; to < size; ++to) {
    const Values values = run(self, to);
    runs.emplace_back(all.insert(all.end(), values.begin(), values.end()), values.size());
  }
  Communicator::Runs result;
  spoiling_on_failure(all, [&] { result = group.exchange(runs, deadline); });
  for (std::size_t from = 0; from < size; ++from) {
    require_same(result[from], run(from, self), "an exchanged run");
  }
  result = group.exchange(result, deadline);
  for (std::size_t to = 0; to < size; ++to) require_same(result[to], runs[to], "a returned run");
}

void CallCheck::reduce_scatter() const {
  Values values = own_input(*this, whole_number);
  spoiling_on_failure(values, [&] { group.reduce_scatter(values, deadline); });
  const Values sum = sum_of_inputs(*this, whole_number);
  const Roster& roster = group.roster();
  require_same(share_of(std::span(values), roster.self, roster.size()),
               share_of(std::span(sum), roster.self, roster.size()), "a share of a sum");
}

void CallCheck::all_reduce() const {
  Values values = own_input(*this, whole_number);
  spoiling_on_failure(values, [&] { group.all_reduce(values, deadline); });
  require_same(values, sum_of_inputs(*this, whole_number), "an all-reduce");
}

void CallCheck::rounded_sum(bool is_in_rank_order) const {
  Values values = own_input(*this, fraction);
  group.all_reduce(values, deadline);
  const Values sum = sum_of_inputs(*this, fraction);
  if (is_in_rank_order) require_same(values, sum, "the order of a sum");
  const auto is_close = [](float a, float b) { return std::abs(a - b) <= 1e-5F * b; };
  if (!std::ranges::equal(values, sum, is_close)) throw WrongResult("a rounded sum is far off");
  Values first = values;
  group.broadcast(first, rank_at(0), deadline);
  require_same(values, first, "this member's copy of a sum");
}

}  // namespace holdfast
