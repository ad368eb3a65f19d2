#include <algorithm>
#include <numeric>
#include <set>

#include "core/base/random.h"
#include "data/lanes/read_ahead.h"
#include "tests/data/source_test.h"

namespace holdfast::lanes_test {
namespace {

using Ids = std::vector<float>;

Ids counting(std::size_t count) {
  Ids ids(count);
  std::iota(ids.begin(), ids.end(), 0.0F);
  return ids;
}

struct Slice {
  SliceRequest request;
  Cursor next;
  Ids ids;
  std::uint64_t omitted = 0;
};

Slice read_slice(Dataset& data, const SliceRequest& request) {
  Batch batch;
  const Cursor next = data.read(request, batch);
  return {request, next, batch.columns[0].numbers, batch.omitted.total()};
}

/// Every lane in turn, until all are dry.
std::vector<Slice> read_epoch(Dataset& data, std::uint32_t lanes, std::uint32_t examples,
                              std::uint64_t epoch = 0) {
  std::vector<Slice> slices;
  std::vector<Cursor> cursors(lanes, {.epoch = epoch});
  while (!std::ranges::all_of(cursors, &Cursor::dry)) {
    for (std::uint32_t lane = 0; lane < lanes; ++lane) {
      if (cursors[lane].dry) continue;
      slices.push_back(read_slice(data, {lane_at(lane), lanes, examples, cursors[lane]}));
      cursors[lane] = slices.back().next;
    }
  }
  return slices;
}

Ids ids_of(const std::vector<Slice>& slices) {
  Ids ids;
  for (const Slice& slice : slices) ids.insert(ids.end(), slice.ids.begin(), slice.ids.end());
  return ids;
}

Ids sorted(Ids ids) {
  std::ranges::sort(ids);
  return ids;
}

class Lanes : public SourceTest {
 protected:
  /// As if blocks were this small.
  static Job cut(Job job, std::uint64_t block_bytes) {
    Listing listing = decode_listing(*job.data.train.listing);
    listing.block_bytes = block_bytes;
    job.data.train.listing = std::make_shared<const std::string>(encode(listing));
    job.data.eval = job.data.train;
    return job;
  }

  /// Files of uneven length, some gzipped, in which some records lack their value. Returns how many
  /// do.
  std::uint64_t write_random_files(RandomStream& random, std::int64_t count) const {
    std::filesystem::remove_all(folder / "train");
    const std::uint64_t gzipped_thirds = random.below(4);
    std::uint64_t blanks = 0;
    for (std::int64_t id = 0, file = 100; id < count; ++file) {
      std::string bytes;
      const auto end =
          std::min<std::int64_t>(id + 1 + random.below(1 + (count >> (file % 5))), count);
      for (; id < end; ++id) {
        bytes += record(id);
        for (; random.below(5) == 0; ++blanks) bytes += framed("");
      }
      write(fmt::format("train/{}", file),
            random.below(3) < gzipped_thirds ? gzipped(bytes) : bytes);
    }
    return blanks;
  }
};

TEST_F(Lanes, HoldEveryExampleOnceWhoeverAsks) {
  for (std::uint64_t seed = 0; seed < 80; ++seed) {
    SCOPED_TRACE(seed);
    RandomStream random{RandomKey(seed)};
    const std::size_t count = 1 + random.below(seed % 4 == 0 ? 6 : 600);
    const std::uint64_t blanks = write_random_files(random, static_cast<std::int64_t>(count));
    Job job = cut(
        surveyed(load(R"(train = "train")", R"(id = { type = "number", on_missing = "skip" })")),
        random.below(3) == 0 ? 0 : 20 + random.below(300));
    job.data.shuffle = random.below(4) > 0;
    const LaneSizes sizes{.buffer_bytes = 200ULL << random.below(9),
                          .most_blocks = 8 + random.below(200),
                          .fewest_blocks = 1 + random.below(8)};
    const auto lanes = static_cast<std::uint32_t>(1 + random.below(8));
    const auto examples = static_cast<std::uint32_t>(1 + random.below(20));

    for (const Split split : {Split::train, Split::eval}) {
      const auto data = open_streaming(job, split, sizes);
      const auto stand_in = read_ahead(open_streaming(job, split, sizes));
      for (const std::uint64_t epoch : {0, 1}) {
        const std::vector<Slice> slices = read_epoch(*data, lanes, examples, epoch);
        ASSERT_EQ(sorted(ids_of(slices)), counting(count));
        std::uint64_t omitted = 0;
        for (const Slice& slice : slices) {
          omitted += slice.omitted;
          ASSERT_TRUE(slice.ids.size() == examples || slice.next.dry);
          ASSERT_TRUE(!slice.ids.empty() || slice.request.from == Cursor{.epoch = epoch});
        }
        ASSERT_EQ(omitted, blanks);
        for (std::size_t jumps = 0, at = 0; jumps < 12; ++jumps) {
          at = (jumps % 2 == 0 ? random.bits() : at + lanes) % slices.size();
          const Slice again = read_slice(*stand_in, slices[at].request);
          ASSERT_EQ(std::tie(again.ids, again.next, again.omitted),
                    std::tie(slices[at].ids, slices[at].next, slices[at].omitted));
        }
      }
    }
    ASSERT_EQ(ids_of(read_epoch(*open_streaming(job, Split::eval, sizes), 1, examples)),
              counting(count));
  }
}

TEST_F(Lanes, MixSortedDataAndEndTogether) {
  // Ten classes of 4,000 examples, of which a shuffle buffer holds a twentieth.
  const LaneSizes sizes{.buffer_bytes = 64 << 10};
  write("one", records(0, 40'000));
  for (int label = 0; label < 10; ++label) {
    write(fmt::format("plain/{}", label), records(label * 4000, 4000));
    write(fmt::format("packed/{}", label), gzipped(records(label * 4000, 4000)));
  }
  for (const auto& [source, block_bytes] : {std::pair{"one", 256}, {"plain", 256}, {"packed", 0}}) {
    const Job job = cut(surveyed(load(fmt::format("train = '{}'", source))), block_bytes);
    const auto data = open_streaming(job, Split::train, sizes);
    const std::vector<Slice> slices = read_epoch(*data, 4, 50);
    EXPECT_LE(slices.size(), 804) << source;
    const Ids ids = ids_of(slices);
    EXPECT_NE(ids_of(read_epoch(*data, 4, 50, 1)), ids);
    // Compressed files end at slightly different times.
    for (std::size_t first = 0; first < 36'000; first += 1000) {
      std::array<int, 10> counts{};
      for (std::size_t i = first; i < first + 1000; ++i) ++counts.at(ids[i] / 4000);
      ASSERT_THAT(counts, testing::Each(AllOf(testing::Ge(55), testing::Le(150))))
          << source << first;
    }
  }
}

TEST_F(Lanes, OfEvaluationBeginAllOverTheData) {
  write("train", records(0, 8000));
  const Job job = cut(surveyed(load()), 256);
  for (const std::uint64_t buffer_bytes : {4 << 10, 64 << 20}) {
    const auto data = open_streaming(job, Split::eval, {.buffer_bytes = buffer_bytes});
    for (std::uint32_t lane = 0; lane < 8; ++lane) {
      EXPECT_NEAR(read_slice(*data, {lane_at(lane), 8, 1}).ids.at(0), lane * 1000, 30);
    }
  }
}

TEST_F(Lanes, ReadSmallDataOnce) {
  write("train", records(0, 100));
  const auto data = open_dataset(surveyed(load()), Split::train);
  read_epoch(*data, 3, 7);
  std::filesystem::resize_file(folder / "train", 0);
  EXPECT_EQ(sorted(ids_of(read_epoch(*data, 3, 7, 1))), counting(100));
  EXPECT_EQ(data->waiting_for(), "");
}

TEST_F(Lanes, ReadDataOfTwoBuffersOnce) {
  write("train", records(0, 1000));
  const Job job = cut(surveyed(load()), 256);
  const LaneSizes sizes{.buffer_bytes = records(0, 600).size(), .fewest_blocks = 1};
  const Ids third = ids_of(read_epoch(*open_streaming(job, Split::train, sizes), 1, 7, 2));
  const auto data = open_streaming(job, Split::train, sizes);
  EXPECT_NE(ids_of(read_epoch(*data, 1, 7)), third);
  write("train", std::string(records(0, 1000).size(), 'x'));
  EXPECT_EQ(ids_of(read_epoch(*data, 1, 7, 2)), third);
}

TEST_F(Lanes, GiveWideNumbersWholeToABatchThatIsUsedAgain) {
  constexpr std::size_t kWidth = 50'000;
  std::string bytes;
  for (std::int64_t id = 0; id < 120; ++id)
    bytes += framed(keyed("id", int_list(std::vector(kWidth, id))));
  write("train", bytes);
  Job job = surveyed(load(R"(train = "train")", R"(id = { type = "number", shape = [50000] })"));
  job.data.shuffle = false;
  for (const std::uint64_t buffer_bytes : {1 << 20, 64 << 20}) {
    const auto data =
        open_streaming(job, Split::train, {.buffer_bytes = buffer_bytes, .fewest_blocks = 1});
    Batch batch;
    Cursor at;
    std::size_t id = 0;
    for (const std::uint32_t examples : {3, 70, 20, 70, 1}) {
      at = data->read({.examples = examples, .from = at}, batch);
      Ids expected;
      for (std::size_t row = 0; row < batch.size; ++row)
        expected.insert(expected.end(), kWidth, id++);
      EXPECT_TRUE(batch.columns[0].numbers == expected) << examples;
    }
    EXPECT_EQ(id, 120);
  }
}

TEST_F(Lanes, KeepToTheFilesThatWereListed) {
  write("train/a", records(0, 10));
  const Job job = surveyed(load());
  write("train/b", records(10, 10));
  EXPECT_EQ(read_all(job).size, 10);
  write("train/a", records(0, 11));
  EXPECT_THAT(error_of([&] { read_all(job); }),
              HasSubstr("train/a has changed since the job started"));
}

TEST_F(Lanes, SetAHoldoutAside) {
  write("train/a", records(0, 30'000));
  write("train/b", records(30'000, 10'000));
  const Job last = surveyed(load("train = 'train'\nholdout = { fraction = 0.3, by = 'last' }"));
  EXPECT_EQ(read_all(last).columns[0].numbers, counting(28'000));
  EXPECT_EQ(read_all(last, Split::eval).columns[0].numbers.front(), 28'000);
  EXPECT_EQ(survey.eval_examples, 12'000);

  const Job by_place = surveyed(load("train = 'train'\nholdout = 0.3"));
  Ids ids = read_all(by_place, Split::eval).columns[0].numbers;
  EXPECT_NEAR(ids.size(), 12'000, 400);
  const Ids kept = read_all(by_place).columns[0].numbers;
  ids.insert(ids.end(), kept.begin(), kept.end());
  EXPECT_EQ(sorted(ids), counting(40'000));
}

TEST_F(Lanes, HoldWholeGroupsOut) {
  std::string bytes;
  for (int id = 0; id < 1000; ++id) {
    bytes += framed(keyed("id", int_list({id})) + keyed("user", int_list({id % 50})));
  }
  write("train", bytes);
  const Job job = surveyed(load("train = 'train'\nholdout = { fraction = 0.3, key = 'user' }"));
  const Batch held = read_all(job, Split::eval);
  std::set<int> users;
  for (const float id : held.columns[0].numbers) users.insert(static_cast<int>(id) % 50);
  EXPECT_EQ(held.size, users.size() * 20);
}

TEST_F(Lanes, JoinAFileForEachFeature) {
  std::vector<double> values(200'000);
  std::iota(values.begin(), values.end(), 0);
  write_idx(folder / "x", IdxType::f64, {100'000, 2}, values);
  write_idx(folder / "id", IdxType::i32, {100'000}, std::span(values).first(100'000));
  const Job job =
      load("train = { id = 'id', x = 'x' }",
           "id = { type = 'number', on_missing = 0 }\nx = { type = 'number', shape = [2] }");
  const Batch batch = read_all(surveyed(job));
  EXPECT_EQ(batch.columns[0].numbers, counting(100'000));
  EXPECT_EQ(batch.columns[1].numbers, counting(200'000));

  write_idx(folder / "id", IdxType::i32, {99'999}, std::span(values).first(99'999));
  EXPECT_THAT(refusal(job), HasSubstr("has 100,000 records, but data.train.id"));
}

}  // namespace
}  // namespace holdfast::lanes_test
