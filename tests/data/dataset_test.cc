#include "data/dataset.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <limits>
#include <numeric>

#include "core/base/error.h"
#include "core/job/job_file.h"
#include "data/lanes/permutation.h"
#include "data/listing.h"
#include "data/survey.h"
#include "tests/support/files.h"
#include "tests/support/idx.h"

namespace holdfast::dataset_test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Numbers = std::vector<double>;
using Order = std::vector<std::int32_t>;

template <class Element>
std::vector<Element> counting(std::size_t count) {
  std::vector<Element> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

class Data : public testing::Test {
 public:
  Data() {
    job.data.train = job.data.eval = {.by_feature = {{"x", x}, {"y", y}}};
    job.features = {{.name = "x", .kind = NumberFeature{.shape = {3}}},
                    {.name = "y", .kind = ClassFeature{.count = 100'000}}};
    write(10);
  }

  /// Record `i` has the class `i` and the numbers 3i, 3i + 1 and 3i + 2.
  void write(std::int64_t count, Compression compression = Compression::none) const {
    write_idx(x, IdxType::i32, {count, 3}, counting<double>(count * 3), compression);
    write_idx(y, IdxType::i32, {count}, counting<double>(count), compression);
  }

  NumberFeature& number() { return std::get<NumberFeature>(job.features[0].kind); }

  std::unique_ptr<Dataset> open(Split split) const {
    Job copy = job;
    survey_data(copy, std::array{split});
    return open_dataset(copy, split);
  }

  Batch first(std::uint32_t examples, Split split = Split::eval, std::uint64_t epoch = 0) const {
    Batch batch;
    open(split)->read({.examples = examples, .from = {.epoch = epoch}}, batch);
    return batch;
  }

  /// Reads training data that no survey has checked, like that beyond a survey's sample.
  void read_unsurveyed() const {
    Job copy = job;
    copy.data.train.listing = std::make_shared<const std::string>(encode(
        {.files = {{.path = x, .bytes = fs::file_size(x)}, {.path = y, .bytes = fs::file_size(y)}},
         .is_indexed = true}));
    Batch batch;
    open_dataset(copy, Split::train)->read({.examples = 10}, batch);
  }

  DataSurvey survey() const {
    Job copy = job;
    return survey_data(copy, std::array{Split::train});
  }
  std::string refusal() const {
    return error_of([&] { survey(); });
  }

  ScratchFolder folder;
  fs::path x = folder / "numbers.idx";
  fs::path y = folder / "classes.idx";
  Job job;
};

TEST(Permutation, HoldsEveryNumberOnce) {
  for (const std::uint64_t size : {1, 2, 63, 64, 65, 256, 257, 5000}) {
    const Permutation order(size, RandomKey(size));
    std::vector<std::uint64_t> seen = counting<std::uint64_t>(size);
    for (std::uint64_t& number : seen) number = order.at(number);
    std::ranges::sort(seen);
    EXPECT_EQ(seen, counting<std::uint64_t>(size));
  }
}

TEST(Permutation, GivesSeveralAtOnceAsItDoesOneByOne) {
  for (const std::uint64_t size : {7, 65, 5000}) {
    const Permutation order(size, RandomKey(size));
    std::array<std::uint64_t, 8> numbers{0, 1, 2, 3, 4, 5, 6, 99};
    order.permute(numbers, 7);
    for (std::uint64_t place = 0; place < 7; ++place) EXPECT_EQ(numbers[place], order.at(place));
    EXPECT_EQ(numbers.back(), 99);
  }
}

TEST(Permutation, FavoursNoPairOfNeighbours) {
  std::array<std::array<int, 5>, 5> counts{};
  for (std::uint64_t seed = 0; seed < 20'000; ++seed) {
    const Permutation order(5, RandomKey(seed));
    ++counts.at(order.at(0)).at(order.at(1));
  }
  for (std::size_t a = 0; a < 5; ++a) {
    for (std::size_t b = 0; b < 5; ++b) EXPECT_NEAR(counts[a][b], a == b ? 0 : 1000, 150);
  }
}

TEST_F(Data, LanesShareOutEveryExampleOnce) {
  for (const auto& [count, lanes] : {std::pair{1U, 4U}, {12U, 3U}, {50U, 1U}, {103U, 7U}}) {
    write(count, count % 2 == 0 ? Compression::gzip : Compression::none);
    Order seen;
    for (std::uint32_t lane = 0; lane < lanes; ++lane) {
      const std::size_t before = seen.size();
      SliceRequest request{.lane = lane_at(lane), .lanes = lanes, .examples = 4};
      Batch batch;
      while (!request.from.dry) {
        // A new reader for each slice, as when another worker takes the lane over.
        request.from = open(Split::train)->read(request, batch);
        EXPECT_TRUE(batch.size == 4 || request.from.dry);
        EXPECT_TRUE(batch.size > 0 || lane >= count);
        for (std::size_t row = 0; row < batch.size; ++row) {
          seen.push_back(batch.columns[1].classes[row]);
          EXPECT_EQ(batch.columns[0].numbers[(row * 3) + 2], (seen.back() * 3) + 2);
        }
      }
      EXPECT_EQ(seen.size() - before, (count / lanes) + (lane < count % lanes ? 1 : 0));
      EXPECT_EQ(open(Split::train)->read(request, batch), request.from);
      EXPECT_EQ(batch.size, 0);
    }
    std::ranges::sort(seen);
    EXPECT_EQ(seen, counting<std::int32_t>(count));
  }
}

TEST_F(Data, OrderFollowsTheSeedAndTheEpoch) {
  const auto order = [&](Split split, int epoch) {
    return first(10, split, epoch).columns[1].classes;
  };
  const Order shuffled = order(Split::train, 0);
  EXPECT_EQ(order(Split::train, 0), shuffled);
  EXPECT_NE(order(Split::train, 1), shuffled);
  EXPECT_EQ(order(Split::eval, 1), counting<std::int32_t>(10));
  job.seed = 1;
  EXPECT_NE(order(Split::train, 0), shuffled);
  job.data.shuffle = false;
  EXPECT_EQ(order(Split::train, 1), counting<std::int32_t>(10));
}

TEST_F(Data, AShortSliceLeavesRoomForAFullOne) {
  const auto dataset = open(Split::train);
  Batch batch;
  dataset->read({.examples = 8, .from = {.taken = 8}}, batch);
  const float* memory = batch.columns[0].numbers.data();
  dataset->read({.examples = 8}, batch);
  EXPECT_EQ(batch.columns[0].numbers.data(), memory);
}

TEST_F(Data, ReadsEveryElementType) {
  number().divide_by = 2;
  for (const IdxType type : {IdxType::i8, IdxType::i16, IdxType::i32, IdxType::f32, IdxType::f64}) {
    write_idx(x, type, {1, 3}, Numbers{-128, 1, 127});
    write_idx(y, type, {1, 1}, Numbers{7});
    const Batch batch = first(1);
    EXPECT_THAT(batch.columns[0].numbers, ElementsAre(-64, 0.5, 63.5));
    EXPECT_THAT(batch.columns[1].classes, ElementsAre(7));
  }
}

TEST_F(Data, BytesAreTrulyDivided) {
  number() = {.shape = {255, 1}, .divide_by = 255};
  Numbers bytes = counting<double>(256);
  bytes.erase(bytes.begin());
  write_idx(x, IdxType::u8, {1, 255}, bytes);
  write_idx(y, IdxType::u8, {1}, Numbers{200});
  const Batch batch = first(1);
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    EXPECT_EQ(batch.columns[0].numbers[i], static_cast<float>(bytes[i]) / 255.0F);
  }
  EXPECT_THAT(batch.columns[1].classes, ElementsAre(200));
}

TEST_F(Data, ReadsGzipMembersInTurn) {
  write(30'000);
  const std::vector<float> expected = first(30'000).columns[0].numbers;
  const std::string plain = read_file(x);
  std::string members = gzipped("");
  for (std::size_t i = 0; i < plain.size(); i += 37) members += gzipped(plain.substr(i, 37));
  write_file(x, members + std::string(512, '\0'));
  EXPECT_EQ(first(30'000).columns[0].numbers, expected);
  write_file(x, members + "junk");
  EXPECT_THAT(refusal(), HasSubstr("other bytes follow"));
}

TEST_F(Data, FindsEveryTruncation) {
  const std::string plain = read_file(x);
  for (const std::string& whole : {plain, gzipped(plain)}) {
    for (std::size_t length = 1; length < whole.size(); ++length) {
      write_file(x, whole.substr(0, length));
      // One byte of gzip's signature does not show what the file is.
      const char* complaint =
          length == 1 && whole != plain ? " is in no known format" : " is truncated";
      EXPECT_THAT(refusal(), HasSubstr("data.train.x: " + x.string() + complaint)) << length;
    }
  }
  write_file(x, gzipped(plain.substr(0, plain.size() - 1)));
  EXPECT_THAT(refusal(), HasSubstr("promises 10 records, but it holds 9"));
}

TEST_F(Data, NoFlippedBitOfAGzipFileChangesTheData) {
  const std::vector<float> expected = first(10).columns[0].numbers;
  const std::string whole = gzipped(read_file(x));
  for (std::size_t bit = 0; bit < whole.size() * 8; ++bit) {
    std::string damaged = whole;
    damaged[bit / 8] ^= static_cast<char>(1U << (bit % 8));
    write_file(x, damaged);
    if (refusal() == "accepted") EXPECT_EQ(first(10).columns[0].numbers, expected) << bit;
  }
}

TEST_F(Data, NamesWhatIsWrongWithAFile) {
  const auto with = [](std::size_t size, std::size_t index, double value) {
    Numbers values(size);
    values[index] = value;
    return values;
  };
  const double nan = std::numeric_limits<double>::quiet_NaN();
  const std::vector<std::tuple<fs::path, std::string, std::string>> cases = {
      {x, "", "has no records"},
      {x, std::string("\0\0\7\1\0\0\0\0", 8), "is in no known format"},
      {x, read_file(x) + "!", "goes on after the 10 records"},
      {x, gzipped(read_file(x) + "!"), "goes on after the 10 records"},
      {x, idx_bytes(IdxType::u8, {0, 3}, {}), "has no records"},
      {x, idx_bytes(IdxType::u8, {1 << 30, 1 << 30, 1 << 30}, {}), "impossible size"},
      {x, gzipped(idx_bytes(IdxType::f64, {1 << 30, 3}, {})), "gunzip it"},
      {x, idx_bytes(IdxType::u8, {10, 2, 2}, Numbers(40)),
       "has 4 values, but features.x.shape is [3]"},
      {x, idx_bytes(IdxType::f32, {10, 3}, with(30, 13, nan)),
       R"(record 4 (counting from 0): "x" has no value)"},
      {x, idx_bytes(IdxType::f64, {10, 3}, with(30, 29, 1e300)),
       R"(record 9 (counting from 0): "x" is infinite)"},
      {y, idx_bytes(IdxType::u8, {9}, Numbers(9)), "has 9 records, but data.train.x"},
      {y, idx_bytes(IdxType::u8, {10, 2}, Numbers(20)), "features.y is one class"},
      {y, idx_bytes(IdxType::i32, {10}, with(10, 9, 100'000)),
       R"(record 9 (counting from 0): "y" is "100000")"},
      {y, idx_bytes(IdxType::i8, {10}, with(10, 2, -1)),
       R"(record 2 (counting from 0): "y" is "-1")"},
      {y, idx_bytes(IdxType::f32, {10}, with(10, 2, 0.5)),
       R"(record 2 (counting from 0): "y" is "0.5")"},
      {y, idx_bytes(IdxType::f32, {10}, with(10, 2, nan)),
       R"(record 2 (counting from 0): "y" has no value)"},
  };
  for (const auto& [file, bytes, message] : cases) {
    write(10);
    write_file(file, bytes);
    EXPECT_THAT(refusal(), AllOf(HasSubstr(file.string()), HasSubstr(message)));
    EXPECT_THAT(error_of([&] { read_unsurveyed(); }), HasSubstr(message));
  }
}

TEST_F(Data, DamagedRecordsAreSkippedUpToTheLimit) {
  write_file(y, idx_bytes(IdxType::i8, {10}, Numbers{0, -1, 2, 3, 4, 5, 6, 7, -1, -1}));
  job.data.max_bad_records = 3;
  EXPECT_EQ(survey().train_examples, 7);
  EXPECT_THAT(survey().warnings,
              ElementsAre(HasSubstr("3 of 10 records in data.train will be skipped")));

  const auto data = open(Split::eval);
  Batch batch;
  const Cursor next = data->read({.examples = 2}, batch);
  EXPECT_THAT(batch.columns[0].numbers, ElementsAre(0, 1, 2, 6, 7, 8));
  EXPECT_THAT(batch.gaps, ElementsAre(1));
  EXPECT_TRUE(data->read({.examples = 5, .from = next}, batch).dry);
  EXPECT_THAT(batch.columns[1].classes, ElementsAre(3, 4, 5, 6, 7));
  EXPECT_EQ(batch.omitted.damaged, 2);

  job.data.max_bad_records = 2;
  EXPECT_THAT(refusal(), AllOf(HasSubstr("data.max_bad_records is 2"), HasSubstr("record 9")));
  EXPECT_THAT(error_of([&] { read_unsurveyed(); }), HasSubstr("more than 2 damaged"));
}

TEST_F(Data, SuggestsAPathThatExists) {
  job.data.train.by_feature["x"] = folder / "numbers.idx.gz";
  EXPECT_THAT(refusal(), HasSubstr("does not exist; the nearest path that does is " + x.string()));
  fs::create_directory(folder / "mnist");
  job.data.train.by_feature["x"] = folder / "minst/deep/file";
  EXPECT_THAT(refusal(), testing::EndsWith("/mnist"));
  job.data.train.by_feature["x"] = folder / "mnist";
  EXPECT_THAT(refusal(), HasSubstr("is a folder"));
}

TEST_F(Data, AFileThatShrinksGivesAnError) {
  const auto dataset = open(Split::train);
  fs::resize_file(x, 20);
  Batch batch;
  EXPECT_THAT([&] { dataset->read({.examples = 10}, batch); },
              testing::ThrowsMessage<Error>(HasSubstr("numbers.idx has shrunk")));
}

TEST_F(Data, StampsFollowContentAndNotPlace) {
  const std::vector<FileStamp> saved = survey().train_files;
  const auto comparison = [&] {
    return error_of([&] { require_same_data(saved, survey().train_files); });
  };
  fs::rename(y, folder / "moved");
  job.data.train.by_feature["y"] = folder / "moved";
  EXPECT_EQ(comparison(), "accepted");
  write_idx(folder / "moved", IdxType::i32, {10}, Numbers(10));
  EXPECT_THAT(comparison(), AllOf(HasSubstr("data.train.y was " + y.string()), HasSubstr("moved")));
  EXPECT_THAT(error_of([&] { require_same_data(saved, {}); }), HasSubstr("data.train.x"));
  EXPECT_THAT(error_of([&] { require_same_data({}, saved); }), HasSubstr("data.train.x"));
}

TEST_F(Data, TheStampOfALargeFileReachesItsEnd) {
  constexpr std::int64_t kWidth = 7 << 20;
  number().shape = {kWidth};
  write_file(x, idx_bytes(IdxType::u8, {10, kWidth}, {}));
  fs::resize_file(x, 12 + (10 * kWidth));
  const std::uint64_t before = survey().train_files.front().digest;
  std::fstream(x).seekp(11 + (10 * kWidth)).put('!');
  EXPECT_NE(survey().train_files.front().digest, before);
}

TEST_F(Data, ClassesAreCheckedBeyondTheSampleOfLargeFiles) {
  constexpr std::int64_t kWidth = 10 << 20;
  number().shape = {kWidth};
  write_file(x, idx_bytes(IdxType::u8, {10, kWidth}, {}));
  fs::resize_file(x, 12 + (10 * kWidth));
  EXPECT_EQ(survey().train_examples, 10);
  write_idx(y, IdxType::i8, {10}, Numbers{0, 1, 2, 3, 4, 5, 6, 7, 8, -1});
  EXPECT_THAT(refusal(), HasSubstr(y.string() + ", record 9"));
}

TEST_F(Data, NumericLabelsAreCheckedBeyondTheSampleAndCountedOnce) {
  constexpr std::int64_t kWidth = 10 << 20;
  number().shape = {kWidth};
  job.features[1].kind = NumberFeature{};
  write_file(x, idx_bytes(IdxType::u8, {10, kWidth}, {}));
  fs::resize_file(x, 12 + (10 * kWidth));
  write_idx(y, IdxType::f32, {10}, Numbers{0, 1, 2, 3, 4, 5, 6, 7, 8, HUGE_VAL});
  EXPECT_THAT(refusal(), HasSubstr(y.string() + ", record 9"));

  write_idx(y, IdxType::f32, {10}, Numbers{HUGE_VAL, 1, 2, 3, 4, 5, 6, 7, 8, HUGE_VAL});
  job.data.max_bad_records = 2;
  job.data.eval = {};
  EXPECT_THAT(survey().warnings, ElementsAre(HasSubstr("2 of 10 records in data.train")));
}

TEST_F(Data, TheChecksumIsVerifiedBeyondTheSample) {
  constexpr std::int64_t kWidth = 10 << 20;
  number().shape = {kWidth};
  job.data.sampling = Sampling::quick;
  std::string bytes = gzipped(idx_bytes(IdxType::u8, {10, kWidth}, {}));
  const std::string record = gzipped(std::string(kWidth, '\0'));
  for (int i = 0; i < 10; ++i) bytes += record;
  bytes[bytes.size() - 8] ^= 1;
  write_file(x, bytes);
  EXPECT_THAT(refusal(), HasSubstr("checksum is wrong"));
}

TEST(SharedData, ReadsMnist) {
  if (shared_folder().empty()) GTEST_SKIP() << "HOLDFAST_SHARED is not set";
  Job job = load_job(shared_folder() / "jobs/mnist.toml");
  const DataSurvey survey = survey_data(job, std::array{Split::train, Split::eval});
  EXPECT_EQ(survey.train_examples, 60'000);
  EXPECT_EQ(survey.eval_examples, 10'000);
  Batch batch;
  open_dataset(job, Split::eval)->read({.examples = 5}, batch);
  EXPECT_THAT(batch.columns[1].classes, ElementsAre(7, 2, 1, 0, 4));
  EXPECT_EQ(std::ranges::max(batch.columns[0].numbers), 1);
}

}  // namespace
}  // namespace holdfast::dataset_test
