#include <gmock/gmock.h>

#include <numeric>

#include "checkpoint/catalogue.h"
#include "checkpoint/shard_file.h"
#include "core/job/job_file.h"
#include "core/storage/local_store.h"
#include "tests/support/files.h"

namespace holdfast::checkpoint_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::size_t kFloats = 96;
constexpr std::string_view kJob = R"({
  "data": {"train": {"x": "/x"}},
  "features": {"x": {"type": "number", "shape": [4]}},
  "model": {"layers": [{"type": "dense", "input": "x", "units": 4}],
            "loss": {"type": "mean_squared_error", "target": "x"}}
})";

/// Weight `i` is `i`, and its two slots are 1000 and 2000 more.
std::vector<float> arrays_of(FloatRange range, std::initializer_list<float> bases) {
  std::vector<float> values;
  for (const float base : bases) {
    values.resize(values.size() + range.count);
    std::iota(values.end() - static_cast<int>(range.count), values.end(),
              base + static_cast<float>(range.offset));
  }
  return values;
}

class Checkpoints : public testing::Test {
 protected:
  Manifest save(Step step, std::size_t shards = 3) {
    Manifest manifest{.recipe = {.job = job_from_json(kJob, "the test")},
                      .progress = {.step = step, .cursors = {{.taken = 9}}, .loss = 0.1}};
    for (std::size_t shard = 0; shard < shards; ++shard) {
      const FloatRange range = Blocks{kFloats, 16}.range_of(shard_at(shard), shards);
      manifest.shards.push_back(write_shard(store_, step, "shard-" + std::to_string(shard), range,
                                            arrays_of(range, {0}), arrays_of(range, {1000, 2000})));
    }
    write_manifest(store_, manifest);
    return manifest;
  }

  void load(Step step, FloatRange range = {.count = kFloats}) {
    std::vector<float> weights(range.count);
    std::vector<float> slots(2 * range.count);
    read_range(store_, read_manifest(store_, step), range, weights, slots);
    EXPECT_EQ(weights, arrays_of(range, {0}));
    EXPECT_EQ(slots, arrays_of(range, {1000, 2000}));
  }

  void expect_damage(const std::string& words) {
    EXPECT_THAT([&] { load(5); }, ThrowsMessage<DamagedCheckpoint>(HasSubstr(words)));
  }

  ScratchFolder folder_;
  LocalStore store_{folder_.path()};
};

TEST_F(Checkpoints, AreReadByAnyNumberOfServers) {
  for (std::size_t writers = 1; writers < 8; ++writers) {
    save(writers, writers);
    for (std::size_t readers = 1; readers < 8; ++readers) {
      for (std::size_t shard = 0; shard < readers; ++shard) {
        load(writers, Blocks{kFloats, 16}.range_of(shard_at(shard), readers));
      }
    }
  }
}

TEST_F(Checkpoints, NameAShardThatIsFlippedTornOrMissing) {
  save(5);
  const std::filesystem::path shard = folder_ / "checkpoints/step-5/shard-1";
  const std::string whole = read_file(shard);
  for (std::size_t byte = 0; byte < whole.size(); byte += 37) {
    std::string flipped = whole;
    flipped[byte] ^= 1;
    write_file(shard, flipped);
    expect_damage("shard-1 does not match its checksum");
  }
  write_file(shard, whole.substr(1));
  expect_damage("shard-1 is torn");
  std::filesystem::remove(shard);
  expect_damage("shard-1 is missing");
}

TEST_F(Checkpoints, NameAManifestThatIsAlteredTornOrMoved) {
  save(6);
  save(5);
  const std::filesystem::path manifest = folder_ / "checkpoints/step-5/manifest.json";
  std::string text = read_file(manifest);
  write_file(manifest, text.substr(0, text.size() / 2));
  expect_damage("manifest.json is torn");
  write_file(manifest, text.replace(text.find("\"taken\": 9"), 10, "\"taken\": 8"));
  expect_damage("manifest.json does not match its checksum");
  write_file(manifest, read_file(folder_ / "checkpoints/step-6/manifest.json"));
  expect_damage("manifest.json belongs to another step");
}

TEST_F(Checkpoints, PruningLeavesTheKeptTheLaterAndWhatIsNotACheckpoint) {
  for (const Step step : {1, 2, 20}) save(step);
  for (const char* name : {"step-3/shard-0", "step-10/stale", "step-2-best/x", "notes"}) {
    store_.write_text(std::string("checkpoints/") + name, "", Durability::cached);
  }
  prune_checkpoints(store_, save(10, 1), {2, 10});
  EXPECT_THAT(store_.list("checkpoints"),
              ElementsAre("notes", "step-10", "step-2", "step-2-best", "step-20"));
  EXPECT_THAT(store_.list("checkpoints/step-10"), ElementsAre("manifest.json", "shard-0"));
}

TEST_F(Checkpoints, ThoseThatAreAbandonedKeepTheirFiles) {
  save(5);
  save(9, 1);
  abandon_checkpoints_after(store_, 5);
  EXPECT_THAT(list_checkpoints(store_), ElementsAre(5));
  EXPECT_THAT(store_.list("checkpoints/step-9"), ElementsAre("abandoned.json", "shard-0"));
}

}  // namespace
}  // namespace holdfast::checkpoint_test
