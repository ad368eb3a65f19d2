#include <fmt/core.h>
#include <gmock/gmock.h>

#include "core/base/error.h"
#include "tests/formats/parquet_samples.h"
#include "tests/formats/reading.h"
#include "tests/support/idx.h"

namespace holdfast::parquet_test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<Key> all_keys() {
  return {number_key("id"), category_key("NAME"), number_key("halves")};
}

/// Counts what is read of it, and fails once it is told to.
class WatchedFile final : public ReadableFile {
 public:
  explicit WatchedFile(std::string bytes) : bytes_(std::move(bytes)) {}

  std::uint64_t size() const override { return bytes_.size(); }
  void read(std::uint64_t offset, std::span<std::byte> bytes) const override {
    if (fails) throw Error("the bucket is away");
    bytes_read += bytes_.copy(reinterpret_cast<char*>(bytes.data()), bytes.size(), offset);
  }

  mutable std::size_t bytes_read = 0;
  bool fails = false;

 private:
  std::string bytes_;
};

TEST(Parquet, GivesValuesNullsAndLists) {
  EXPECT_THAT(read_all(parquet_bytes({2, 3}), all_keys()),
              ElementsAre("0|n0|-", "1|n1|0.5", "2|n2|1 1", "3|-|-", "4|n4|2"));
  EXPECT_THAT(read_all(parquet_bytes({0}), all_keys()), ElementsAre());
  EXPECT_THAT(
      read_all(parquet_bytes({2}), {number_key("other"), number_key("id"), category_key("id")}),
      ElementsAre("-|0|0", "-|1|1"));
}

TEST(Parquet, TheMissingMarkersOfTheJobApply) {
  EXPECT_THAT(read_all(parquet_bytes({3}), all_keys(), {.missing = {"n0", "2.0"}}),
              ElementsAre("0|-|-", "1|n1|0.5", "-|n2|1 1"));
}

TEST(Parquet, AnyBlocksHoldEveryRowOnceAndKnowTheirFirst) {
  // A page has 20,000 rows at most.
  const DataFile file = file_of(parquet_bytes({45'000, 7, 300}));
  const DataSpec data;
  const auto records = open_records(file, data);
  const std::vector<Key> keys = all_keys();
  const Transcript whole = read_all(*records, keys);
  ASSERT_EQ(whole.size(), 45'307);
  for (const std::uint64_t count : {2, 3, 7, 9, 29}) {
    EXPECT_EQ(read_all(*records, keys, count), whole) << count;
    for (Block block{.count = count}; block.index < count; ++block.index) {
      const auto reader = records->read(block, keys);
      Record record;
      if (reader->next(record) == RecordReader::Found::end) continue;
      const auto first = static_cast<std::uint64_t>(record.fields[0].floats.at(0));
      EXPECT_EQ(records->records_before(block), first);
      EXPECT_EQ(reader->place(), fmt::format("row {}", first + 1));
    }
  }
}

TEST(Parquet, OnlyTheWantedColumnsAndRowGroupsAreRead) {
  auto owned = std::make_unique<WatchedFile>(parquet_bytes({50'000, 50'000}));
  const WatchedFile& watched = *owned;
  const DataFile file(std::move(owned), "", "/data/sample");
  const DataSpec data;
  const auto records = open_records(file, data);
  const auto bytes_for = [&](const std::string& name, Block block) {
    const std::size_t before = watched.bytes_read;
    const std::vector keys{category_key(name)};
    Record record;
    for (const auto reader = records->read(block, keys);
         reader->next(record) != RecordReader::Found::end;) {
    }
    return watched.bytes_read - before;
  };
  EXPECT_LT(bytes_for("name", {}), file.size() / 50);
  EXPECT_GT(bytes_for("noise", {}), 800'000);
  EXPECT_LT(bytes_for("noise", {1, 2}), 550'000);
}

TEST(Parquet, DamageNamesTheFileAndTheColumn) {
  std::string bytes = parquet_bytes({1000});
  EXPECT_THAT(refusal_of(bytes.substr(0, bytes.size() - 9), all_keys()),
              AllOf(HasSubstr("/data/sample"), HasSubstr("footer")));
  EXPECT_THAT(refusal_of(gzipped(bytes), all_keys()), HasSubstr("unpack it"));
  bytes[2000] ^= 1;
  EXPECT_THAT(refusal_of(bytes, all_keys()),
              AllOf(HasSubstr("/data/sample"), HasSubstr("\"id\""), HasSubstr("checksum")));
}

TEST(Parquet, AFailureOfStorageIsNotTakenForDamage) {
  auto owned = std::make_unique<WatchedFile>(parquet_bytes({10}));
  WatchedFile& watched = *owned;
  const DataFile file(std::move(owned), "", "/data/sample");
  const DataSpec data;
  const auto records = open_records(file, data);
  watched.fails = true;
  try {
    read_all(*records, all_keys());
    ADD_FAILURE();
  } catch (const Error& error) {
    EXPECT_EQ(dynamic_cast<const InputError*>(&error), nullptr);
    EXPECT_THAT(error.what(), HasSubstr("the bucket is away"));
  }
}

TEST(Parquet, ATableMayBeginWithItsSignature) {
  EXPECT_THAT(read_all("PAR1,PAR2\n1,2\n", {number_key("PAR1")}), ElementsAre("1"));
}

}  // namespace
}  // namespace holdfast::parquet_test
