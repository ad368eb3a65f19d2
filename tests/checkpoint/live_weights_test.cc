#include "checkpoint/live_weights.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "checkpoint/catalogue.h"
#include "checkpoint/loaded_weights.h"
#include "checkpoint/row_chain.h"
#include "checkpoint/shard_file.h"
#include "core/job/job_file.h"
#include "core/params/row_table.h"
#include "core/storage/local_store.h"
#include "tests/support/files.h"

namespace holdfast::live_weights_test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::string_view kJob = R"({
  "data": {"train": "/data"},
  "features": {"ids": {"type": "id"}, "y": {"type": "number"}},
  "model": {"layers": [{"type": "linear", "name": "t", "input": "ids"}],
            "loss": {"type": "mean_squared_error", "target": "y"}},
  "optimizer": {"type": "adagrad"}
})";
constexpr std::size_t kWidth = 3;

RowId id_of(std::uint64_t number) { return RandomKey(0).bits(number); }

/// What a request would be given.
struct Reading {
  float dense = 0;
  std::vector<float> rows;
  std::vector<bool> is_unknown;

  bool operator==(const Reading&) const = default;
};

/// Reads the ids with the first `count` numbers.
Reading read(WeightReader& weights, std::size_t count) {
  std::vector<Lookup> lookups(1);
  for (std::size_t number = 0; number < count; ++number)
    lookups[0].gradient.ids.push_back(id_of(number));
  std::ranges::sort(lookups[0].gradient.ids);
  lookups[0].rows.assign(count * kWidth, 7);
  weights.look_up({&lookups, 1});
  return {weights.dense()[0], lookups[0].rows, lookups[0].is_unknown};
}

/// A job with one table on one server.
class Trainer {
 public:
  explicit Trainer(RowPolicy policy = {}, std::size_t most_ancestors = 256)
      : layout{.size = kTensorAlignment,
               .tables = {{.name = "t", .width = kWidth, .init_range = 0.5, .policy = policy}}},
        most_ancestors_(most_ancestors),
        table_(job_, layout.tables[0], {}, 0) {}

  /// One step, on every `stride`th number from `first` to `end`.
  void train(std::uint64_t first, std::uint64_t end, std::uint64_t stride = 1) {
    RowSums gradient;
    for (std::uint64_t number = first; number < end; number += stride)
      gradient.ids.push_back(id_of(number));
    std::ranges::sort(gradient.ids);
    gradient.occurrences.assign(gradient.ids.size(), 1);
    gradient.values.assign(gradient.ids.size() * kWidth, 1);
    table_.update(gradient, 1);
  }

  Manifest save(bool starts_chain = false) {
    const Step step = table_.version();
    const Step since = starts_chain ? 0 : last_.progress.step;
    RowFileWriter writer(store,
                         {.name = row_file_name(step, since, 0, "0"),
                          .table = "t",
                          .stride = table_.stride(),
                          .since = since,
                          .ids = table_.ids()},
                         1000);
    table_.open_snapshot(since);
    RowRun run;
    for (bool has_more = true; has_more; writer.append(run))
      has_more = table_.read_snapshot(1 << 20, run);

    const std::vector dense(layout.size, static_cast<float>(step));
    Manifest manifest{
        .recipe = {.job = job_},
        .progress = {.step = step},
        .shards = {write_shard(store, step, "shard-0", {.count = layout.size}, dense, {})},
        .rows = extend_chain(last_.rows, {step, {writer.finish()}}).value()};
    if (last_.progress.step > 0) {
      manifest.ancestors = last_.ancestors;
      manifest.ancestors.push_back(identity_of(last_));
      if (manifest.ancestors.size() > most_ancestors_)
        manifest.ancestors.erase(manifest.ancestors.begin());
    }
    write_manifest(store, manifest);
    last_ = manifest;
    return manifest;
  }

  /// What `predict` reads.
  Reading expected(const Manifest& manifest, std::size_t count) const {
    LoadedWeights weights(SavedWeights::of_checkpoint(store, manifest, layout), layout);
    return read(weights, count);
  }

  /// Damages a row file, so far into it, or undoes that.
  void flip(const RowFileSet& layer, double share) {
    const std::string name = row_file_path(layer.files[0].name);
    std::string bytes = store.read_text(name).value();
    bytes[static_cast<std::size_t>(share * static_cast<double>(bytes.size()))] ^= 1;
    store.write_text(name, bytes, Durability::cached);
  }

  ScratchFolder folder;
  LocalStore store{folder.path()};
  ParameterLayout layout;

 private:
  std::size_t most_ancestors_;
  Job job_ = job_from_json(kJob, "the test");
  RowTable table_;
  Manifest last_;
};

TEST(LiveWeights, EveryVersionReadsAsItsCheckpointForAsLongAsItIsHeld) {
  constexpr std::size_t kIds = 600;
  for (const RowPolicy policy : {RowPolicy{}, RowPolicy{.min_count = 2, .expire_after_steps = 5}}) {
    Trainer trainer(policy);
    LiveWeights live(trainer.store, trainer.layout);
    RandomStream random{RandomKey(1)};
    std::vector<std::pair<std::shared_ptr<WeightReader>, Reading>> held;
    for (int round = 0; round < 40; ++round) {
      for (std::uint64_t steps = 1 + random.below(3); steps > 0; --steps) {
        trainer.train(random.below(kIds / 2), kIds, 1 + random.below(5));
      }
      const Manifest manifest = trainer.save(round % 7 == 6);
      prune_checkpoints(trainer.store, manifest, {manifest.progress.step});
      if (round % 4 == 2) continue;
      ASSERT_TRUE(live.can_advance_to(manifest));
      held.emplace_back(live.advance(manifest), trainer.expected(manifest, kIds));
      if (held.size() > 3) held.erase(held.begin() + static_cast<std::ptrdiff_t>(random.below(3)));
      EXPECT_EQ(live.tidy(), held.size() == 1);
      for (const auto& [weights, expected] : held)
        ASSERT_EQ(read(*weights, kIds), expected) << round;
    }
  }
}

TEST(LiveWeights, ReadsOnlyWhatHasChanged) {
  Trainer trainer;
  LiveWeights live(trainer.store, trainer.layout);
  trainer.train(0, 5000);
  const Manifest first = trainer.save();
  live.advance(first);
  trainer.train(4990, 5010);
  const Manifest second = trainer.save();
  const Reading expected = trainer.expected(second, 5020);
  trainer.store.remove(row_file_path(first.rows[0].files[0].name));
  EXPECT_EQ(read(*live.advance(second), 5020), expected);
  EXPECT_EQ(live.rows_read(), 5020);

  // Of a layer with all rows, only those that changed take memory.
  live.tidy();
  const std::uint64_t bytes = live.table_bytes();
  trainer.train(0, 1);
  live.advance(trainer.save(true));
  EXPECT_EQ(live.table_bytes() - bytes, sizeof(RowId) + sizeof(Stamp) + (kWidth * sizeof(float)));
}

TEST(LiveWeights, TakesBackTheMemoryOfWhatHasExpired) {
  constexpr std::uint64_t kNewIds = 3000;
  Trainer trainer({.expire_after_steps = 10});
  LiveWeights live(trainer.store, trainer.layout);
  std::uint64_t settled = 0;
  for (std::uint64_t step = 0; step < 80; ++step) {
    trainer.train(step * kNewIds, (step + 1) * kNewIds);
    live.advance(trainer.save());
    live.tidy();
    if (step == 20) settled = live.table_bytes();
  }
  EXPECT_LE(live.table_rows(), 12 * kNewIds);
  EXPECT_LE(live.table_bytes(), settled * 5 / 4);
}

TEST(LiveWeights, ADamagedCheckpointChangesNothing) {
  Trainer trainer;
  LiveWeights live(trainer.store, trainer.layout);
  trainer.train(0, 500);
  const Manifest first = trainer.save();
  const std::shared_ptr<WeightReader> served = live.advance(first);
  trainer.train(0, 60'000);
  const Manifest damaged = trainer.save();
  trainer.flip(damaged.rows.back(), 0.9);
  EXPECT_THAT([&] { live.advance(damaged); },
              ThrowsMessage<DamagedCheckpoint>(HasSubstr("does not match its checksum")));
  EXPECT_GT(live.rows_read(), 500) << "the damage was to come after some good rows";
  live.tidy();
  EXPECT_EQ(read(*served, 1000), trainer.expected(first, 1000));

  trainer.train(0, 10);
  const Manifest good = trainer.save(true);
  EXPECT_EQ(read(*live.advance(good), 1000), trainer.expected(good, 1000));
}

TEST(LiveWeights, AFirstLoadThatFailsGoesOnWithALaterCheckpoint) {
  constexpr std::size_t kIds = 100'000;
  Trainer trainer;
  LiveWeights live(trainer.store, trainer.layout);
  trainer.train(0, kIds);
  const Manifest first = trainer.save();
  trainer.flip(first.rows[0], 0.6);
  EXPECT_THROW(live.advance(first), DamagedCheckpoint);
  trainer.flip(first.rows[0], 0.6);

  trainer.train(0, kIds + 1000, 7);
  const Manifest second = trainer.save();
  const Reading expected = trainer.expected(second, kIds + 1000);
  // This has been read, so it is not read again.
  trainer.flip(first.rows[0], 0.1);
  EXPECT_EQ(read(*live.advance(second), kIds + 1000), expected);
}

TEST(LiveWeights, AnotherRunIsNotTakenForThisOne) {
  Trainer trainer;
  Trainer other;
  LiveWeights live(trainer.store, trainer.layout);
  trainer.train(0, 10);
  const Manifest earlier = trainer.save();
  trainer.train(0, 10);
  live.advance(trainer.save());
  EXPECT_FALSE(live.can_advance_to(earlier));
  for (int step = 0; step < 3; ++step) {
    other.train(0, 11);
    EXPECT_FALSE(live.can_advance_to(other.save()));
  }
}

TEST(LiveWeights, ALongLoadKeepsTrackOfTheCheckpointsThatPass) {
  Trainer trainer({}, /*most_ancestors=*/2);
  const auto next = [&] {
    trainer.train(0, 10);
    return trainer.save();
  };
  const Manifest first = next();
  next();
  next();
  LiveWeights live(trainer.store, trainer.layout, /*look_every=*/{});
  live.advance(first);
  next();
  const Manifest last = next();
  ASSERT_TRUE(live.can_advance_to(last));
  EXPECT_EQ(read(*live.advance(last), 20), trainer.expected(last, 20));
}

TEST(LiveWeights, ReadersSeeWholeVersionsWhileTheTableChangesAndGrows) {
  constexpr std::size_t kIds = 300;
  Trainer trainer({.expire_after_steps = 8});
  std::vector<Manifest> manifests;
  std::vector<Reading> expected;
  for (std::uint64_t step = 0; step < 30; ++step) {
    trainer.train(step % 11, 1000 * (step + 1), 11);
    manifests.push_back(trainer.save());
    expected.push_back(trainer.expected(manifests.back(), kIds));
  }

  LiveWeights live(trainer.store, trainer.layout);
  std::mutex mutex;
  std::shared_ptr<WeightReader> served = live.advance(manifests[0]);
  std::atomic<int> readings = 0;
  const auto current = [&] {
    const std::scoped_lock lock(mutex);
    return served;
  };
  const auto keep_reading = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const Reading reading = read(*current(), kIds);
      EXPECT_TRUE(reading == expected[static_cast<std::size_t>(reading.dense) - 1])
          << reading.dense;
      ++readings;
      readings.notify_all();
    }
  };
  const std::jthread one(keep_reading);
  const std::jthread another(keep_reading);
  for (const Manifest& manifest : manifests) {
    std::shared_ptr<WeightReader> weights = live.advance(manifest);
    {
      const std::scoped_lock lock(mutex);
      served = std::move(weights);
    }
    readings.wait(readings);
    live.tidy();
  }
}

TEST(SavedWeights, OutliveTheirCheckpointIfItsFilesAreKeptOpen) {
  Trainer trainer;
  trainer.train(0, 100);
  const Manifest manifest = trainer.save();
  const Reading expected = trainer.expected(manifest, 100);
  SavedWeights saved = SavedWeights::of_checkpoint(trainer.store, manifest, trainer.layout);
  saved.keep_files_open();
  trainer.store.remove(kCheckpointsFolder);
  LoadedWeights weights(std::move(saved), trainer.layout, /*held_bytes=*/0);
  EXPECT_EQ(read(weights, 100), expected);

  EXPECT_THAT(
      [&] {
        SavedWeights::of_checkpoint(trainer.store, manifest, trainer.layout).keep_files_open();
      },
      ThrowsMessage<DamagedCheckpoint>(HasSubstr("shard-0 is missing")));
}

}  // namespace
}  // namespace holdfast::live_weights_test
