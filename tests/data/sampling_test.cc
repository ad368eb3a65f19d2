#include <algorithm>
#include <numeric>

#include "core/job/features.h"
#include "tests/data/source_test.h"

namespace holdfast::sampling_test {
namespace {

using Ids = std::vector<float>;

constexpr std::string_view kNamedClass = "id = { type = 'number' }\nx = { type = 'class' }";

class Samples : public SourceTest {
 protected:
  static constexpr int kRows = 20'000;

  /// The first `each` examples of each of the lanes.
  static Ids beginnings(Dataset& data, std::uint32_t lanes, std::uint32_t each) {
    Ids ids;
    for (std::uint32_t lane = 0; lane < lanes; ++lane) {
      Batch batch;
      data.read({.lane = lane_at(lane), .lanes = lanes, .examples = each}, batch);
      ids.insert(ids.end(), batch.columns[0].numbers.begin(), batch.columns[0].numbers.end());
    }
    return ids;
  }

  /// Each tenth of the ids below kRows has about its share.
  static void expect_fair(std::span<const float> ids) {
    std::array<double, 10> shares{};
    for (const float id : ids) {
      shares.at(static_cast<std::size_t>(id) * 10 / kRows) += 1.0 / static_cast<double>(ids.size());
    }
    EXPECT_THAT(shares, testing::Each(testing::DoubleNear(0.1, 0.04)));
  }
};

TEST(RowSketches, TellSharedRowsFromRowsThatRepeatByChance) {
  const auto drawn = [](std::uint64_t seed, std::uint64_t rows, std::uint64_t kinds) {
    RowSketch sketch;
    for (std::uint64_t row = 0; row < rows; ++row) {
      sketch.add(static_cast<std::uint32_t>(RandomKey(0).bits(RandomKey(seed).below(kinds, row))));
    }
    return sketch;
  };
  for (std::uint64_t kinds = 10; kinds < 100'000'000; kinds *= 3) {
    for (const std::uint64_t rows : {200, 20'000}) {
      const RowSketch trained = drawn(kinds, rows, kinds);
      EXPECT_FALSE(trained.overlaps(drawn(kinds + 1, rows / 4, kinds))) << kinds;
      if (kinds < 20 * rows) continue;
      EXPECT_TRUE(trained.overlaps(drawn(kinds, rows / 4, kinds))) << kinds;
    }
  }
}

TEST_F(Samples, OneSortedCompressedFileTrainsLikeAShuffledOne) {
  write("train", gzipped(records(0, kRows)));
  const auto data = open_streaming(surveyed(load()), Split::train, {.buffer_bytes = 16 << 10});
  Ids ids = beginnings(*data, 1, kRows);
  ASSERT_EQ(ids.size(), kRows);
  for (std::size_t first = 0; first < kRows; first += 2000) {
    expect_fair(std::span(ids).subspan(first, 2000));
  }
  std::ranges::sort(ids);
  EXPECT_EQ(std::ranges::adjacent_find(ids), ids.end());
}

TEST_F(Samples, ABoundedEvaluationDrawsFromAllOfASortedFile) {
  std::vector<double> values(kRows);
  std::iota(values.begin(), values.end(), 0);
  write_idx(folder / "idx", IdxType::i32, {kRows}, values);
  write("plain", records(0, kRows));
  write("packed", gzipped(records(0, kRows)));
  write("train", record(0));
  for (const std::string source : {"'plain'", "'packed'", "{ id = 'idx' }"}) {
    SCOPED_TRACE(source);
    Job job = load("train = 'train'\neval = " + source);
    job.eval = {.every_steps = 10, .max_examples = 2000};
    job = surveyed(job);
    expect_fair(beginnings(*open_dataset(job, Split::eval), 4, 500));
    EXPECT_TRUE(std::ranges::is_sorted(beginnings(*open_dataset(job, Split::eval), 1, kRows)));
    if (source != "'packed'") continue;
    expect_fair(beginnings(*open_streaming(job, Split::eval, {.buffer_bytes = 16 << 10}), 4, 500));
  }
}

TEST_F(Samples, StatisticsAreOfAllOfACompressedFile) {
  // Decoded, the first half is more than a sample holds.
  const std::string padding = keyed("note", bytes_list({std::string(1 << 20, 'n')}));
  std::string bytes;
  for (int row = 0; row < 140; ++row) bytes += framed(keyed("id", int_list({row / 70})) + padding);
  write("train", gzipped(bytes));
  const Job job = surveyed(load("train = 'train'",
                                "id = { type = 'number', normalize = 'standard' }\n"
                                "note = { type = 'passthrough' }"));
  EXPECT_THAT(job.features[0].learnt.value().offsets, ElementsAre(0.5));
}

TEST_F(Samples, AFileThatIsTooLargeToMixIsRefused) {
  write("train", gzipped(records(0, kRows)));
  std::filesystem::resize_file(folder / "train", 300 << 20);
  EXPECT_THAT(refusal(load()), AllOf(HasSubstr("it is compressed"), HasSubstr("data.sampling")));
}

TEST_F(Samples, AClassOfOneRowIsFoundWhereverItLies) {
  const std::string padding(1000, 'n');
  for (const int omit_if_default : {3, 9876, 29'999}) {
    std::string text = "id,x,note\n";
    for (int row = 0; row < 30'000; ++row) {
      text += fmt::format("0,{},{}\n", row == omit_if_default ? "rare" : "usual", padding);
    }
    write("train", text);
    const Job job =
        surveyed(load("train = 'train'\nholdout = { fraction = 0.2, by = 'last' }", kNamedClass));
    EXPECT_THAT(class_names(job.features[1]), ElementsAre("rare", "usual")) << omit_if_default;
    EXPECT_THAT(refusal(load("train = 'train'",
                             "id = { type = 'number' }\n"
                             "x = { type = 'class', names = ['usual', 'other'] }")),
                HasSubstr(R"("rare", which is not among)"));
  }
}

}  // namespace
}  // namespace holdfast::sampling_test
