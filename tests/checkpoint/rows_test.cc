#include <gmock/gmock.h>

#include <map>

#include "checkpoint/catalogue.h"
#include "checkpoint/layer_merge.h"
#include "checkpoint/row_chain.h"
#include "checkpoint/shard_file.h"
#include "core/job/job_file.h"
#include "core/storage/local_store.h"
#include "tests/support/files.h"

namespace holdfast::rows_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::SizeIs;
using testing::ThrowsMessage;

constexpr std::string_view kJob = R"({
  "data": {"train": "/data"},
  "features": {"ids": {"type": "id"}, "y": {"type": "number"}},
  "model": {"layers": [{"type": "linear", "name": "t", "input": "ids"}],
            "loss": {"type": "mean_squared_error", "target": "y"}}
})";

/// By id, the step that last used it. That is its weight too, and its state is the opposite. Ids
/// that a step divisible by 7 used last have no row.
using Stamps = std::map<RowId, Stamp>;

class SavedRows : public testing::Test {
 protected:
  /// Uses some ids, and saves what has changed `since` as `shards` shards would.
  Manifest save(Step step, Step since, std::size_t shards) {
    RandomStream random{RandomKey(step)};
    for (int i = 0; i < 300; ++i) stamps_[id_of(random.below(1000))] = stamp_of(step);
    RowFileSet layer{.step = step};
    for (std::size_t shard = 0; shard < shards; ++shard) {
      const IdRange range = IdRange::of(shard_at(shard), shards);
      RowRun run;
      for (const auto& [id, seen] : stamps_) {
        if (!range.contains(id) || seen <= since) continue;
        const std::array row{static_cast<float>(seen), -static_cast<float>(seen)};
        const bool has_row = seen % 7 != 0;
        run.add({id, seen, has_row ? 0U : 1U}, std::span(row).first(has_row ? 2 : 0));
      }
      RowFileWriter writer(store_,
                           {.name = row_file_name(step, since, 0, std::to_string(shard)),
                            .table = "t",
                            .range = range,
                            .stride = 2,
                            .since = since},
                           100);
      writer.append(run);
      layer.files.push_back(writer.finish());
    }
    chain_ = extend_chain(chain_, layer).value();
    const Manifest manifest{.recipe = {.job = job_from_json(kJob, "the test")},
                            .progress = {.step = step},
                            .rows = chain_};
    write_manifest(store_, manifest);
    return manifest;
  }

  static RowId id_of(std::uint64_t number) { return RandomKey(0).bits(number); }

  RowChain open(Step step) const {
    return {store_,
            read_manifest(store_, step),
            {.name = "t", .width = 1, .policy = {.expire_after_steps = kLifetime}}};
  }

  void expect_rows_of(Step step) const {
    Stamps live = stamps_;
    std::erase_if(live, [&](const auto& entry) { return entry.second + kLifetime <= step; });
    for (const std::size_t shards : {1, 2, 5}) {
      Stamps found;
      for (std::size_t shard = 0; shard < shards; ++shard) {
        open(step).scan_state(IdRange::of(shard_at(shard), shards), [&](const RowRun& run) {
          run.for_each(2, [&](const RowHead& head, std::span<const float> row) {
            EXPECT_TRUE(found.emplace(head.id, head.seen).second);
            EXPECT_TRUE(row.empty() || row[1] == -static_cast<float>(head.seen));
          });
        });
      }
      EXPECT_EQ(found, live) << shards;
    }
    RowSet rows;
    for (std::uint64_t number = 0; number < 1100; number += 3) rows.ids.push_back(id_of(number));
    std::ranges::sort(rows.ids);
    open(step).fetch(rows);
    for (std::size_t place = 0; place < rows.ids.size(); ++place) {
      const Stamp seen = live.contains(rows.ids[place]) ? live.at(rows.ids[place]) : 0;
      ASSERT_EQ(rows.values[place], seen % 7 == 0 ? 0 : seen);
    }
  }

  static constexpr Stamp kLifetime = 4;
  ScratchFolder folder_;
  LocalStore store_{folder_.path()};
  Stamps stamps_;
  std::vector<RowFileSet> chain_;
};

TEST_F(SavedRows, AreReadByAnyNumberOfServersFromLayersThatOthersWrote) {
  for (Step step = 1; step < 10; ++step) {
    save(step, step - 1, 1 + (step % 4));
    expect_rows_of(step);
  }
}

TEST_F(SavedRows, AreTheSameAfterAnyNeighbouringLayersHaveBeenMerged) {
  const std::vector<TableLayout> tables{
      {.name = "t", .width = 1, .policy = {.expire_after_steps = kLifetime}}};
  for (Step step = 1; step < 12; ++step) {
    if (chain_.size() == 4) {
      const auto inputs = std::span(chain_).subspan(step % 3, 2);
      LayerMerge merge(store_, tables, inputs, {.run = 500, .page = 100});
      while (merge.advance()) {
      }
      inputs.back() = merge.result();
      chain_.erase(chain_.begin() + static_cast<std::ptrdiff_t>(step % 3));
    }
    save(step, step - 1, 1 + (step % 3));
    expect_rows_of(step);
  }
}

TEST_F(SavedRows, StayWhileAKeptCheckpointNeedsThem) {
  store_.write_text(row_file_path("notes.txt"), "mine", Durability::cached);
  save(1, 0, 1);
  save(2, 1, 1);
  prune_checkpoints(store_, save(3, 2, 1), {3});
  EXPECT_THAT(list_checkpoints(store_), ElementsAre(3));
  expect_rows_of(3);

  prune_checkpoints(store_, save(4, 0, 1), {3, 4});
  EXPECT_THAT(store_.list(kRowsFolder), SizeIs(5));
  prune_checkpoints(store_, save(5, 4, 1), {4, 5});
  EXPECT_THAT(store_.list(kRowsFolder),
              ElementsAre("notes.txt", "step-4-since-0-table-0-0", "step-5-since-4-table-0-0"));
  expect_rows_of(5);
}

TEST_F(SavedRows, ShowAnyChangedByte) {
  const std::string name = save(1, 0, 1).rows[0].files[0].name;
  const Manifest manifest = save(2, 1, 1);
  const std::string bytes = store_.read_text(row_file_path(name)).value();
  for (std::size_t place = 0; place < bytes.size(); place += 97) {
    std::string altered = bytes;
    altered[place] ^= 1;
    store_.write_text(row_file_path(name), altered, Durability::cached);
    EXPECT_THAT([&] { verify_shards(store_, manifest); },
                ThrowsMessage<DamagedCheckpoint>(HasSubstr(name + " does not match its checksum")));
  }
  store_.remove(row_file_path(name));
  EXPECT_THAT([&] { require_shards(store_, manifest); },
              ThrowsMessage<DamagedCheckpoint>(HasSubstr(name + " is missing")));
}

TEST(Chain, TakesChangesOnlyIfNoneAreLeftOut) {
  const auto layer = [](Step step, Step one, Step other) {
    return RowFileSet{step, {{.since = one}, {.since = other}}};
  };
  const std::vector base{layer(10, 0, 0), layer(20, 10, 10)};
  EXPECT_THAT(extend_chain(base, layer(30, 20, 10)).value(), SizeIs(3));
  EXPECT_THAT(extend_chain(base, layer(30, 0, 0)).value(), SizeIs(1));
  EXPECT_FALSE(extend_chain(base, layer(30, 20, 25)));
  EXPECT_FALSE(extend_chain({}, layer(30, 0, 20)));
}

TEST(Chain, StartsAgainWhenItIsLongOrHeavy) {
  const auto layer = [](std::uint64_t bytes) { return RowFileSet{.files = {{.bytes = bytes}}}; };
  EXPECT_TRUE(is_worth_extending(std::vector{layer(10), layer(5), layer(5)}, {.max_chain = 4}));
  EXPECT_FALSE(is_worth_extending(std::vector{layer(10), layer(5), layer(5)}, {.max_chain = 3}));
  EXPECT_FALSE(is_worth_extending(std::vector{layer(10), layer(5), layer(6)}, {.max_chain = 4}));
}

}  // namespace
}  // namespace holdfast::rows_test
