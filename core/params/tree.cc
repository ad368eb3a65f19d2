#include "core/params/tree.h"

#include <algorithm>

#include "core/base/error.h"

namespace holdfast {

void GradientTree::reset(std::size_t lanes, std::uint32_t first) {
  first_ = first;
  entries_.assign(lanes, {});
  covered_ = 0;
  slices_.resize(lanes);
  rows_.resize(lanes);
}

void GradientTree::insert(std::span<const SliceReport> slices, Pieces sum, TableSums& rows) {
  expect(!slices.empty(), "a push has a slice");
  const auto lane = static_cast<std::uint32_t>(slices.front().request.lane);
  const Subtree push{.first = lane - first_, .count = static_cast<std::uint32_t>(slices.size())};
  expect(lane >= first_ && root().covers(push), "a push lies within the step's lanes");
  if (entries_[push.first].push.covers(push)) return;

  std::ranges::copy(slices, slices_.begin() + push.first);
  std::fill_n(entries_.begin() + push.first, push.count, Entry{.push = push});
  entries_[push.first].sum = std::move(sum);
  std::swap(rows_[push.first], rows);
  while (covered_ < entries_.size() && entries_[covered_].push.count > 0) ++covered_;
}

std::optional<LaneId> GradientTree::first_missing() const {
  return covered_ < entries_.size() ? std::optional(lane_at(first_ + covered_)) : std::nullopt;
}

std::span<const float> GradientTree::sum(std::size_t offset, std::size_t count,
                                         std::size_t thread) {
  if (entries_.front().push == root() && !coding_.is_packed()) {
    return add_up(root(), offset, count, {});
  }
  const std::size_t needed = (root().height() + 1) * count;
  std::shared_ptr<Buffer>& scratch = scratch_[thread];
  if (!scratch || scratch->values().size() < needed) {
    scratch = coding_.math().allocate(needed, Memory::heap);
  }
  return add_up(root(), offset, count, scratch->values());
}

// A node's sum goes to the front of `scratch`, where its left child's may already be.
std::span<const float> GradientTree::add_up(Subtree node, std::size_t offset, std::size_t count,
                                            std::span<float> scratch) const {
  const Entry& entry = entries_[node.first];
  if (entry.push == node) {
    if (entry.sum.empty()) return {};
    return coding_.decode(entry.sum.run(coding_.floats_for(offset), coding_.floats_for(count)),
                          scratch);
  }
  expect(node.count > 1, "pushes are nodes of the tree");
  const auto left = add_up(node.left(), offset, count, scratch);
  if (left.empty()) return add_up(node.right(), offset, count, scratch);
  const auto right = add_up(node.right(), offset, count, scratch.subspan(count));
  if (right.empty()) return left;
  coding_.add(left, right, scratch.first(count));
  return scratch.first(count);
}

const TableSums& GradientTree::sum_rows(const ThreadPool& threads) {
  add_up_rows(root(), threads);
  return rows_.front();
}

void GradientTree::add_up_rows(Subtree node, const ThreadPool& threads) {
  if (entries_[node.first].push == node) return;
  add_up_rows(node.left(), threads);
  add_up_rows(node.right(), threads);
  add_to(rows_[node.first], rows_[node.right().first], spare_, threads);
}

}  // namespace holdfast
