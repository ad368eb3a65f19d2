#include <gmock/gmock.h>

#include "core/base/error.h"
#include "tests/formats/reading.h"
#include "tests/support/idx.h"

namespace holdfast::reader_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::vector<Key> kKeys = {number_key("n"), number_key("i"), category_key("b")};

TEST(CustomReader, GivesEachKeyItsValuesEvenFromACompressedFile) {
  const std::string text = "lines\nn 1.5 i 7 b red\nb x n 1 n 2 b y\nreject torn\nother 1\n";
  const auto records =
      ElementsAre("1.5|7|red", "1 2|-|x y", "record 2 (counting from 0): torn", "-|-|-");
  EXPECT_THAT(read_all(text, kKeys), records);
  EXPECT_THAT(read_all(gzipped(text), kKeys), records);
  EXPECT_THAT(read_all("lines\nb red\n", {category_key("b"), category_key("b")}),
              ElementsAre("red|red"));
}

TEST(CustomReader, DescribesItsFile) {
  const DataSpec data;
  const DataFile file = file_of("lines\nn 1\nb x i 2\n");
  const auto records = open_records(file, data);
  EXPECT_EQ(records->description(), "custom \"lines\"");
  EXPECT_THAT(records->keys(), ElementsAre("n", "b", "i"));
  EXPECT_THAT(records->why_unsplittable(), HasSubstr("is not a SeekableReader"));
  EXPECT_THAT(refusal_of(std::string("\0\1\2\3", 4), kKeys), HasSubstr("(lines, bytes, TFRecord"));
}

TEST(CustomReader, AnyNumberOfBlocksHoldsEveryRecordOnce) {
  std::string bytes;
  Transcript expected;
  for (int i = 0; i < 30'000; ++i) {
    bytes += static_cast<char>(i % 251);
    expected.push_back(std::to_string(i % 251));
  }
  for (const std::uint64_t blocks : {1, 2, 7, 64}) {
    EXPECT_TRUE(read_all("bytes 30000\n" + bytes, {number_key("i")}, {}, blocks) == expected);
    EXPECT_TRUE(read_all("bytes -1\n" + bytes, {number_key("i")}, {}, blocks) == expected);
  }
  EXPECT_TRUE(read_all(gzipped("bytes 30000\n" + bytes), {number_key("i")}, {}, 7) == expected);
  EXPECT_THAT(read_all("bytes 2\nAB", {number_key("i")}, {}, 5), ElementsAre("65", "66"));
  EXPECT_THAT(read_all("bytes 0\n", {number_key("i")}, {}, 2), ElementsAre());
}

TEST(CustomReader, FailuresNameTheFileAndTheClass) {
  EXPECT_EQ(refusal_of("lines\nn 1\nthrow oops\n", kKeys),
            "/data/sample, record 1 (counting from 0): the reader \"lines\": oops");
  EXPECT_THAT(refusal_of("lines\nn 1 x 2\n", kKeys), HasSubstr("two types for \"n\""));
  EXPECT_EQ(refusal_of("bytes many\n", kKeys), "/data/sample: the reader \"bytes\": stoll");
  EXPECT_THAT(refusal_of("bytes 3\nAB", kKeys),
              HasSubstr("is truncated: the reader \"bytes\" has counted record 2"));
  EXPECT_THAT(refusal_of(gzipped("bytes -1\nAB"), kKeys), HasSubstr("needs to seek in it"));
}

/// Only its start can be read.
class FailingFile final : public ReadableFile {
 public:
  std::uint64_t size() const override { return 1 << 20; }
  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    if (offset > 0) throw Error("the disk is gone");
    std::ranges::fill(into, std::byte{'\n'});
    std::ranges::copy(std::as_bytes(std::span(std::string_view("lines"))), into.begin());
  }
};

TEST(CustomReader, AFailureToReadIsNeitherTheEndNorBadInput) {
  const DataSpec data;
  const DataFile file(std::make_unique<FailingFile>(), "", "/data/sample");
  const auto records = open_records(file, data);
  const auto reader = records->read({}, kKeys);
  try {
    for (Record record; reader->next(record) != RecordReader::Found::end;) {
    }
    FAIL() << "it took the failure for the end";
  } catch (const InputError& error) {
    FAIL() << error.what();
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "the disk is gone");
  }
}

}  // namespace
}  // namespace holdfast::reader_test
