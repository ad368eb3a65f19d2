#include "core/params/versions.h"

#include <gmock/gmock.h>

#include <set>

#include "core/base/random.h"
#include "tests/support/floats.h"

namespace holdfast::versions_test {
namespace {

using testing::Each;

constexpr std::size_t kFloats = kBlockFloats + 32;

/// SGD with a rate of 1 and a momentum of a half, on weights that start at zero.
class MomentumShard : public testing::Test {
 protected:
  MomentumShard() { versions_.initialize(layout_, job_); }

  void step(double weight = 1) {
    const std::vector<float> ones(kBlockFloats, 1);
    versions_.update({.step = versions_.newest().progress.step + 1}, weight,
                     [&](std::size_t, std::size_t count) { return std::span(ones).first(count); });
  }

  const ParameterLayout layout_{.tensors = {{.name = "w", .shape = {kFloats}}}, .size = kFloats};
  const Job job_{.optimizer = {.type = OptimizerSpec::Type::sgd,
                               .learning_rate = {.initial = 1},
                               .momentum = 0.5}};
  Versions versions_{Optimizer(job_, layout_), {.count = kFloats}, Memory::heap};
};

TEST_F(MomentumShard, KeepsTheVersionBeforeTheNewest) {
  EXPECT_EQ(versions_.previous(), nullptr);
  step();
  step();
  EXPECT_EQ(versions_.previous()->progress.step, 1);
  EXPECT_THAT(versions_.previous()->weights.values(), Each(-1));
  EXPECT_THAT(versions_.newest().weights.values(), Each(-2.5));
}

TEST_F(MomentumShard, ASnapshotStaysAsItWasWhileTrainingGoesOn) {
  step();
  const Payload weights = versions_.newest().weights;
  const Payload slots = versions_.slots();
  for (int i = 0; i < 3; ++i) step();
  EXPECT_THAT(weights.values(), Each(-1));
  EXPECT_THAT(slots.values(), Each(-1));
  EXPECT_THAT(versions_.newest().weights.values(), Each(-6.125));
}

TEST_F(MomentumShard, ProgressOfOneLaneAtATimeIsThatOfWholeCopies) {
  const TrainSpec train{.batch_size = 8, .slices = 4};
  Progress plain = initial_progress(train);
  versions_.reset(plain, [](std::span<float>, std::span<float>) {});
  RandomStream random(RandomKey(1));
  while (plain.epoch < 5) {
    SliceReport slice{.request = next_request(plain, lane_at(random.below(4))), .examples = 2};
    if (slice.request.from.dry) continue;
    slice.next = slice.request.from;
    slice.next.dry = ++slice.next.taken == 6;
    const Progress before = plain;
    advance(plain, {&slice, 1}, train, layout_);
    versions_.update(versions_.next_progress({&slice, 1}, train, layout_), 0,
                     [](std::size_t, std::size_t) { return std::span<const float>(); });
    ASSERT_EQ(versions_.newest().progress.examples, plain.examples);
    ASSERT_EQ(versions_.newest().progress.cursors, plain.cursors);
    ASSERT_EQ(versions_.previous()->progress.cursors, before.cursors);
  }
}

TEST_F(MomentumShard, AlternatesBetweenTwoBuffers) {
  std::set<const float*> buffers;
  for (int i = 0; i < 10; ++i) {
    step();
    buffers.insert(versions_.newest().weights.values().data());
  }
  EXPECT_EQ(buffers.size(), 2);
}

TEST_F(MomentumShard, KeptAloneTheNewestIsUpdatedInPlaceUnlessItIsHeld) {
  versions_ = Versions(Optimizer(job_, layout_), {.count = kFloats}, Memory::heap, kBlockFloats,
                       host_math(), Versions::Kept::newest);
  versions_.initialize(layout_, job_);
  const float* place = versions_.newest().weights.values().data();
  step();
  EXPECT_EQ(versions_.newest().weights.values().data(), place);
  const Payload held = versions_.newest().weights;
  step();
  step(0);
  EXPECT_THAT(held.values(), Each(-1));
  EXPECT_THAT(versions_.newest().weights.values(), Each(-2.5));
  EXPECT_EQ(versions_.previous(), nullptr);
}

TEST_F(MomentumShard, AStepWithNoExamplesChangesNoWeight) {
  step();
  step(0);
  EXPECT_EQ(versions_.newest().progress.step, 2);
  EXPECT_THAT(versions_.newest().weights.values(), Each(-1));
}

TEST(Versions, ACrewMakesTheSameBytesAsOneThread) {
  constexpr std::size_t kMany = (200 * kBlockFloats) + 48;
  const ParameterLayout layout{.tensors = {{.name = "w", .shape = {kMany}}}, .size = kMany};
  const Job job{.optimizer = {.type = OptimizerSpec::Type::adam, .learning_rate = {.initial = 1}}};
  const auto train = [&](const ThreadPool& threads) {
    Versions versions(Optimizer(job, layout), {.count = kMany}, Memory::heap);
    versions.initialize(layout, job);
    for (Step step = 1; step < 10; ++step) {
      const std::vector<float> gradient = random_floats(kMany, step);
      versions.update({.step = step}, 1, threads, [&](FloatRange block, std::size_t /*thread*/) {
        return std::span(gradient).subspan(block.offset, block.count);
      });
    }
    return versions.newest().weights;
  };
  EXPECT_TRUE(same_bytes(train(ThreadPool(4)).values(), train(ThreadPool()).values()));
}

TEST(Blocks, ShardsTileTheVectorOnBlockEdges) {
  for (const std::size_t floats : {16U, 2048U, 2064U, 407'056U}) {
    for (std::size_t shards = 1; shards < 8; ++shards) {
      std::size_t end = 0;
      for (std::size_t shard = 0; shard < shards; ++shard) {
        const FloatRange range = Blocks{.floats = floats}.range_of(shard_at(shard), shards);
        EXPECT_EQ(range.offset, end);
        EXPECT_EQ(range.offset % kBlockFloats, 0);
        EXPECT_LE(range.count, (floats / shards) + (2 * kBlockFloats));
        end = range.end();
      }
      EXPECT_EQ(end, floats);
    }
  }
}

}  // namespace
}  // namespace holdfast::versions_test
