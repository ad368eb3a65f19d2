#include "core/params/tree.h"

#include <gmock/gmock.h>

#include <cmath>

#include "core/base/random.h"

namespace holdfast::tree_test {
namespace {

constexpr std::size_t kFloats = 48;

using Slices = std::vector<std::vector<float>>;

/// Of very different sizes, so that the order of addition shows. A fifth are empty.
Slices random_slices(std::size_t count, RandomStream& random) {
  Slices slices(count);
  for (std::vector<float>& slice : slices) {
    slice.resize(random.below(5) == 0 ? 0 : kFloats);
    for (float& value : slice) {
      value = std::ldexp(static_cast<float>(random.uniform() - 0.5),
                         static_cast<int>(random.below(12)));
    }
  }
  return slices;
}

std::vector<float> sum_of(const Slices& slices, Subtree node) {
  if (node.count == 1) return slices[node.first];
  std::vector<float> left = sum_of(slices, node.left());
  std::vector<float> right = sum_of(slices, node.right());
  if (left.empty()) return right;
  for (std::size_t i = 0; i < right.size(); ++i) left[i] += right[i];
  return left;
}

void push(GradientTree& tree, Subtree node, const std::vector<float>& sum) {
  std::vector<SliceReport> reports;
  for (std::uint32_t lane = node.first; lane < node.end(); ++lane) {
    reports.push_back({.request = {.lane = lane_at(lane)}});
  }
  const auto buffer = std::make_shared<Buffer>(sum.size(), Memory::heap);
  std::ranges::copy(sum, buffer->values().begin());
  TableSums no_rows;
  tree.insert(reports, Pieces(Payload::whole(buffer)), no_rows);
}

TEST(GradientTree, GivesTheSameBytesWhoeverAddsWhichSubtree) {
  RandomStream random(RandomKey(1));
  GradientTree tree;
  for (int round = 0; round < 300; ++round) {
    const Subtree root{.count = static_cast<std::uint32_t>(1 + random.below(19))};
    const Slices slices = random_slices(root.count, random);
    tree.reset(root.count);
    while (tree.first_missing()) {
      Subtree node = root;
      while (node.count > 1 && random.below(4) > 0)
        node = random.below(2) > 0 ? node.left() : node.right();
      push(tree, node, sum_of(slices, node));
    }
    const std::span<const float> sum = tree.sum(0, kFloats);
    ASSERT_EQ(std::vector(sum.begin(), sum.end()), sum_of(slices, root)) << round;
  }
}

TEST(GradientTree, LetsHandsHoldTheirSumsSideBySide) {
  RandomStream random(RandomKey(2));
  const Subtree root{.count = 11};
  const Slices slices = random_slices(root.count, random);
  GradientTree tree;
  tree.reset(root.count);
  for (std::uint32_t lane = 0; lane < root.count; ++lane) push(tree, {lane, 1}, slices[lane]);

  constexpr std::size_t kRun = kFloats / ThreadPool::kMostThreads;
  std::array<std::span<const float>, ThreadPool::kMostThreads> runs;
  for (std::size_t thread = 0; thread < runs.size(); ++thread)
    runs.at(thread) = tree.sum(thread * kRun, kRun, thread);
  std::vector<float> sum;
  for (const auto run : runs) sum.insert(sum.end(), run.begin(), run.end());
  EXPECT_EQ(sum, sum_of(slices, root));
}

TEST(GradientTree, KeepsTheFirstCopyOfASliceUnlessALargerNodeCoversIt) {
  GradientTree tree;
  tree.reset(3);
  push(tree, {.first = 2, .count = 1}, {1});
  push(tree, {.first = 2, .count = 1}, {2});
  push(tree, {.first = 0, .count = 1}, {4});
  EXPECT_EQ(tree.first_missing(), lane_at(1));
  push(tree, {.first = 0, .count = 2}, {8});
  push(tree, {.first = 1, .count = 1}, {16});
  EXPECT_THAT(tree.sum(0, 1), testing::ElementsAre(9));
}

TEST(Subtree, TheLargestAlignedRunIsFound) {
  EXPECT_EQ(first_subtree({0, 5}, {0, 5}), (Subtree{0, 5}));
  EXPECT_EQ(first_subtree({0, 5}, {0, 3}), (Subtree{0, 2}));
  EXPECT_EQ(first_subtree({0, 5}, {1, 2}), (Subtree{1, 1}));
  EXPECT_EQ(first_subtree({0, 7}, {4, 3}), (Subtree{4, 3}));
  EXPECT_EQ(first_subtree({0, 8}, {4, 3}), (Subtree{4, 2}));
}

}  // namespace
}  // namespace holdfast::tree_test
