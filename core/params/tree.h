#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/base/thread_pool.h"
#include "core/params/gradient_coding.h"
#include "core/params/pieces.h"
#include "core/params/progress.h"
#include "core/params/row_sums.h"

// Floating-point addition is not associative, so a step's slices are always added along one binary
// tree. A worker adds the subtrees that it holds whole and a server adds the rest: the sum has the
// same bytes wherever the line between them falls. Empty slices take no part in it.

namespace holdfast {

/// The slices under one node of the tree.
struct Subtree {
  std::uint32_t first = 0;
  std::uint32_t count = 0;

  std::uint32_t end() const { return first + count; }
  bool covers(Subtree other) const { return first <= other.first && other.end() <= end(); }
  /// The children of a node with more than one slice. The left one is always a power of two.
  Subtree left() const { return {.first = first, .count = std::bit_ceil(count) / 2}; }
  Subtree right() const { return {.first = left().end(), .count = count - left().count}; }
  /// The levels below this node.
  std::size_t height() const { return std::bit_width(count - 1); }

  bool operator==(const Subtree&) const = default;
};

/// The largest subtree of `node` that begins where `run` does, and lies within it. `run` is some of
/// the node's slices, and need not be a subtree.
inline Subtree first_subtree(Subtree node, Subtree run) {
  while (!run.covers(node)) node = run.first < node.left().end() ? node.left() : node.right();
  return node;
}

/// Collects the pushes of one step for one shard, and adds them. Only `sum` may be called from
/// several threads.
class GradientTree {
 public:
  /// Pushes come in this coding, and sums are plain floats.
  explicit GradientTree(GradientCoding coding = {}) : coding_(std::move(coding)) {}

  /// Forgets all pushes, and expects `lanes` slices from `first` on, which are a subtree.
  void reset(std::size_t lanes, std::uint32_t first = 0);

  /// Keeps the sum of `slices`, which are a subtree, in place of any that it covers. One that is
  /// itself covered is dropped. `sum` is empty if the slices are, and must not change until
  /// `reset`. `rows` is taken, and gets memory of no meaning in exchange.
  void insert(std::span<const SliceReport> slices, Pieces sum, TableSums& rows);

  /// Nothing once the tree is whole.
  std::optional<LaneId> first_missing() const;
  /// The slices in the order of their lanes. The tree must be whole.
  std::span<const SliceReport> slices() const { return slices_; }

  /// A run of the whole tree's sum, valid until `thread` calls again; empty if all slices are. The
  /// threads of a ThreadPool may call at the same time.
  std::span<const float> sum(std::size_t offset, std::size_t count, std::size_t thread = 0);
  /// The whole tree's sum of the tables' gradients, valid until `reset`. Call it once per step.
  const TableSums& sum_rows(const ThreadPool& threads = ThreadPool());

 private:
  /// One for each lane: the push that covers it. Only a push's first lane holds its sum.
  struct Entry {
    Subtree push;
    Pieces sum;
  };

  Subtree root() const { return {.count = static_cast<std::uint32_t>(entries_.size())}; }
  std::span<const float> add_up(Subtree node, std::size_t offset, std::size_t count,
                                std::span<float> scratch) const;
  /// Leaves the node's sum with its first lane.
  void add_up_rows(Subtree node, const ThreadPool& threads);

  GradientCoding coding_;
  /// Lanes are counted from this one.
  std::uint32_t first_ = 0;
  std::vector<Entry> entries_;
  /// Pushes cover all the lanes before this one.
  std::size_t covered_ = 0;
  std::vector<SliceReport> slices_;
  std::array<std::shared_ptr<Buffer>, ThreadPool::kMostThreads> scratch_;
  /// By lane, like the sums of the entries.
  std::vector<TableSums> rows_;
  RowSums spare_;
};

}  // namespace holdfast
