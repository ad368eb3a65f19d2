// Checkpoints store cursors and stamps, so what these tests expect may never change.

#include <numeric>

#include "core/base/hash.h"
#include "tests/data/source_test.h"

namespace holdfast::order_test {
namespace {

class StoredOrder : public SourceTest {
 protected:
  /// Record `i` has the class `i`, and three bytes.
  void write_pair(std::vector<double> classes, Compression compression) const {
    const auto count = std::ssize(classes);
    std::vector<double> bytes(classes.size() * 3);
    for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<double>(i * 37 % 256);
    write_idx(folder / "id", IdxType::u8, {count, 3}, bytes, compression);
    write_idx(folder / "y", IdxType::i16, {count}, classes, compression);
  }

  static std::vector<double> counting(std::size_t count) {
    std::vector<double> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }

  Job idx_job() const {
    return load("train = { id = 'id', y = 'y' }\neval = { id = 'id', y = 'y' }",
                "id = { type = 'number', shape = [3], divide_by = 255 }\n"
                "y = { type = 'class', count = 20 }");
  }

  /// Each slice of the second lane of three in epoch 1: its classes, and the cursor after it.
  static std::string transcript(const Job& job, Split split) {
    std::string text;
    SliceRequest request{.lane = lane_at(1), .lanes = 3, .examples = 3, .from = {.epoch = 1}};
    for (Batch batch; !request.from.dry;) {
      request.from = open_dataset(job, split)->read(request, batch);
      text += fmt::format("[{}] {}:{} ", fmt::join(batch.columns[1].classes, " "),
                          request.from.window, request.from.taken);
    }
    return text;
  }
};

TEST_F(StoredOrder, OfIdxFiles) {
  for (const Compression compression : {Compression::none, Compression::gzip}) {
    write_pair(counting(20), compression);
    Job job = surveyed(idx_job());
    EXPECT_EQ(transcript(job, Split::train), "[11 6 2] 0:3 [19 0 9] 0:6 [4] 0:7 ");
    EXPECT_EQ(transcript(job, Split::eval), "[6 7 8] 0:3 [9 10 11] 0:6 [12] 0:7 ");
    job.eval = {.every_steps = 10, .max_examples = 5};
    EXPECT_EQ(transcript(job, Split::eval), "[2 19 18] 0:3 [12 16 15] 0:6 [10] 0:7 ");
    job.data.shuffle = false;
    EXPECT_EQ(transcript(job, Split::train), "[1 4 7] 0:3 [10 13 16] 0:6 [19] 0:7 ");
    const std::vector<float> numbers = read_all(job).columns[0].numbers;
    EXPECT_EQ(fmt::format("{:x}", hash_bytes(std::as_bytes(std::span(numbers)))),
              "9da2eb145e0e1214");
  }
}

TEST_F(StoredOrder, OfIdxFilesWithDamage) {
  std::vector<double> classes = counting(20);
  classes[10] = classes[19] = -1;
  write_pair(classes, Compression::none);
  Job job = idx_job();
  job.data.max_bad_records = 2;
  job.data.shuffle = false;
  EXPECT_EQ(transcript(surveyed(job), Split::train), "[1 4 7] 0:4 [13 16] 0:7 ");
}

TEST_F(StoredOrder, OfIdxFilesWhoseFeaturesAskForMore) {
  write_pair(counting(20), Compression::none);
  Job job = idx_job();
  std::get<NumberFeature>(job.features[0].kind).transform = Transform::log1p;
  EXPECT_EQ(transcript(surveyed(job), Split::train), "[15 17 11] 0:3 [10 12 0] 0:6 [19] 0:7 ");
}

TEST_F(StoredOrder, OfWindowsOfASeries) {
  std::string table = "id,y\n";
  for (int row = 0; row < 20; ++row) table += fmt::format("{},{}\n", row == 7 ? "" : "1", row);
  write("train", table);
  const Job job = surveyed(load("train = 'train'\neval = 'train'\nwindow = { length = 2 }",
                                "id = { type = 'number', rows = 'past', on_missing = 'skip' }\n"
                                "y = { type = 'class', count = 20, rows = 'last' }"));
  EXPECT_EQ(transcript(job, Split::train), "[12 3 5] 0:4 [1 10] 0:6 ");
  EXPECT_EQ(transcript(job, Split::eval), "[9 10 11] 0:5 [12] 0:6 ");
}

TEST_F(StoredOrder, StampsOfIdxFiles) {
  write_pair(counting(20), Compression::none);
  surveyed(idx_job());
  std::string text;
  for (const FileStamp& stamp : survey.train_files) {
    text += fmt::format("{} {} {:x} ", stamp.key, stamp.bytes, stamp.digest);
  }
  EXPECT_EQ(text, "data.train.id 72 cec6cfb4ce3ef18a data.train.y 48 9427b051f4a2b3a5 ");
}

}  // namespace
}  // namespace holdfast::order_test
