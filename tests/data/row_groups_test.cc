#include <algorithm>
#include <numeric>
#include <set>

#include "data/record_source.h"
#include "tests/data/source_test.h"
#include "tests/formats/parquet_samples.h"

namespace holdfast::row_groups_test {
namespace {

class RowGroups : public SourceTest {
 protected:
  static std::vector<float> ids_of(const Job& job, Split split) {
    return read_all(job, split).columns[0].numbers;
  }
};

TEST_F(RowGroups, LanesShareThemOut) {
  constexpr std::size_t kRows = 20'000;
  write("train", parquet_bytes(std::vector<std::size_t>(16, kRows)));
  const auto data = open_streaming(surveyed(load()), Split::train, {.buffer_bytes = 1 << 20});
  std::vector<float> ids;
  for (std::uint32_t lane = 0; lane < 2; ++lane) {
    Batch batch;
    EXPECT_TRUE(data->read({.lane = lane_at(lane), .lanes = 2, .examples = 1'000'000}, batch).dry);
    std::set<std::size_t> groups;
    for (const float id : batch.columns[0].numbers) {
      groups.insert(static_cast<std::size_t>(ids.emplace_back(id)) / kRows);
    }
    EXPECT_EQ(groups.size(), 8);
  }
  std::ranges::sort(ids);
  EXPECT_EQ(ids.size(), 16 * kRows);
  EXPECT_EQ(std::ranges::adjacent_find(ids), ids.end());
}

TEST_F(RowGroups, OneLargeSortedGroupIsReadFromAllOver) {
  // So many keys make it larger than a shuffle buffer.
  constexpr std::size_t kRows = 100'000;
  std::string features = "id = { type = 'number' }\n";
  for (int i = 0; i < 170; ++i)
    features += fmt::format("p{} = {{ type = 'passthrough', from = 'name' }}\n", i);
  write("train", parquet_bytes({kRows}));
  Job job = load("train = 'train'", features);
  const Listing listing = decode_listing(*surveyed(job).data.train.listing);

  job = load();
  const auto data = open_streaming_dataset(job, Split::train, listing,
                                           {.buffer_bytes = 64 << 10, .fewest_blocks = 16});
  Batch batch;
  data->read({.examples = 1000}, batch);
  std::set<std::size_t> tenths;
  for (const float id : batch.columns[0].numbers)
    tenths.insert(static_cast<std::size_t>(id) * 10 / kRows);
  EXPECT_EQ(tenths.size(), 10);
}

TEST_F(RowGroups, AHoldoutHasTheRowsThatItHasInCsv) {
  std::string table = "id\n";
  for (int id = 0; id < 60'000; ++id) table += fmt::format("{}\n", id);
  write("t.csv", table);
  write("t.parquet", parquet_bytes({25'000, 25'000, 10'000}));
  for (const std::string_view holdout : {"0.1", "{ fraction = 0.1, by = 'last' }"}) {
    const auto held = [&](std::string_view file) {
      return ids_of(surveyed(load(fmt::format("train = '{}'\nholdout = {}", file, holdout))),
                    Split::eval);
    };
    EXPECT_NEAR(static_cast<double>(held("t.parquet").size()), 6000, 100);
    EXPECT_EQ(held("t.parquet"), held("t.csv"));
  }
}

TEST_F(RowGroups, AColumnThatIsNotThereIsNamed) {
  write("train", parquet_bytes({5}));
  EXPECT_THAT(refusal(load("train = 'train'", "id = { type = 'number', from = 'nmae' }")),
              HasSubstr(R"("nmae"; the nearest is "name")"));
}

}  // namespace
}  // namespace holdfast::row_groups_test
