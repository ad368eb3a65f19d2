// Training data that changes under a job.

#include <fstream>

#include "data/checked_files.h"
#include "tests/data/source_test.h"

namespace holdfast::changes_test {
namespace {

namespace fs = std::filesystem;

const auto kRefusal = HasSubstr("has changed since the job started");

class Changes : public SourceTest {
 protected:
  /// In place, and a second later by the file's own time, which may be coarse.
  void put(const std::string& name, std::streamoff offset, char letter) const {
    const auto written = fs::last_write_time(folder / name);
    std::fstream(folder / name).seekp(offset).put(letter);
    fs::last_write_time(folder / name, written + std::chrono::seconds(1));
  }
};

TEST_F(Changes, ANewReaderRefusesOtherBytesOfTheSameSize) {
  write("train", "id\n1\n2\n3\n");
  for (const auto& [data, features] :
       {std::pair{"train = 'train'", "id = { type = 'number' }"},
        {"train = 'train'\nwindow = { length = 1 }", "id = { type = 'number', rows = 'past' }"}}) {
    put("train", 3, '1');
    const Job job = surveyed(load(data, features));
    put("train", 3, '1');
    EXPECT_EQ(error_of([&] { read_all(job); }), "accepted");
    put("train", 3, '7');
    EXPECT_THAT(error_of([&] { read_all(job); }), kRefusal);
  }
}

TEST_F(Changes, AnIdxFileIsCheckedAsItIsRead) {
  write_idx(folder / "idx", IdxType::i32, {4, 3}, std::vector<double>(12));
  const Job job = surveyed(load("train = { id = 'idx' }", "id = { type = 'number', shape = [3] }"));
  const auto data = open_dataset(job, Split::train);
  Batch batch;
  put("idx", 20, 0);
  EXPECT_NO_THROW(data->read({.examples = 4}, batch));
  put("idx", 20, 1);
  EXPECT_THAT(error_of([&] { data->read({.examples = 4}, batch); }), kRefusal);
  EXPECT_THAT(error_of([&] { open_dataset(job, Split::train); }), kRefusal);
}

TEST_F(Changes, OneByteOfALargeFileIsNoticed) {
  std::string text = "id,note\n";
  const std::string row = "1," + std::string(1021, 'n') + "\n";
  for (int i = 0; i < 66 << 10; ++i) text += row;
  write("train", text);
  const Job job = surveyed(load());
  const std::vector<FileStamp> stamps = survey.train_files;
  put("train", 8 + (500 << 10), '2');
  EXPECT_THAT(error_of([&] { read_all(job); }), kRefusal);
  surveyed(load());
  EXPECT_THAT(error_of([&] { require_same_data(stamps, survey.train_files); }),
              HasSubstr("other data"));
}

TEST_F(Changes, AFileThatWasOnlySampledMayNotBeWrittenToAtAll) {
  write("train", "abc");
  const std::string path = folder / "train";
  const auto files = make_files();
  const CheckedFiles checked(
      *files,
      {{path, {.bytes = 3, .digest = 1, .digest_of = [](const DataFile&) { return 1UL; }}}});
  const auto file = checked.open(path);
  std::array<std::byte, 3> bytes{};
  EXPECT_NO_THROW(file->read(0, bytes));
  put("train", 1, 'x');
  EXPECT_THAT(error_of([&] { file->read(0, bytes); }), kRefusal);
  EXPECT_THAT(error_of([&] { checked.open(path); }), kRefusal);
}

}  // namespace
}  // namespace holdfast::changes_test
